#define BOOST_TEST_MODULE blaster
#include <boost/test/unit_test.hpp>
