#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/test/unit_test.hpp>
#include <thread>

#include "client/async_client.hpp"
#include "test/integration/client/node.hpp"

namespace blaster::client {

BOOST_AUTO_TEST_CASE(asio_operations_complete_with_results_and_end_with_the_client) {
  using boost::asio::use_future;
  boost::asio::io_context io;
  const auto run = [&] { io.run(); };
  std::vector<std::jthread> threads;
  AsyncClient client{io.get_executor(), test_node()};
  threads.emplace_back(run);
  threads.emplace_back(run);

  auto news = client.async_subscribe(Subscribe{.topic = "t"}, use_future).get();
  auto next = news->async_next(use_future);
  const auto published = client.async_call(Publish{.topic = "t", .data = "1"}, use_future).get();
  BOOST_TEST(next.get()->seq == published->seq);
  const auto refused = client.async_call(Cancel{.queue = "q"}, use_future).get();
  BOOST_TEST(name_of(refused.error().code) == "bad_request");

  BOOST_TEST(!client.publish_unconfirmed({.topic = "t", .data = "2"}));
  BOOST_TEST(static_cast<bool>(client.async_flush(use_future).get()));
  BOOST_TEST(news->async_next(use_future).get()->data == "2");

  auto never = news->async_next(use_future);
  client.close();
  BOOST_TEST(name_of(never.get().error().code) == "unavailable");
}

}  // namespace blaster::client
