#include <boost/test/unit_test.hpp>

#include "broker/gateway/xmlblaster/connect_qos.hpp"
#include "broker/gateway/xmlblaster/error.hpp"
#include "broker/gateway/xmlblaster/publication.hpp"

namespace blaster::xmlblaster {
namespace {

PublishQos publish_qos(const std::string& inside) {
  return PublishQos::parse("\n <QoS>" + inside + "</QoS>", {"heron", "joe", -1}, false);
}

}  // namespace

BOOST_AUTO_TEST_CASE(every_form_of_a_name_is_read) {
  for (const auto* text : {"joe/3", "client/joe/3", " client/joe/session/3\n"}) {
    BOOST_TEST(SessionName::parse(text).text() == "client/joe/3");
  }
  BOOST_TEST(SessionName::parse("/node/a.b/client/joe/-2").text() == "/node/a.b/client/joe/-2");
  BOOST_TEST(SessionName::parse("joe").number == 0);
  for (const auto* text : {"", "/joe", "client/joe/x", "joe/1/2", "/node/heron", "jo\ne"}) {
    BOOST_CHECK_THROW(SessionName::parse(text), XmlBlasterError);
  }
}

BOOST_AUTO_TEST_CASE(credentials_may_be_children_or_cdata_or_base64) {
  for (const std::string inside : {"<user>joe</user><passwd>a&lt;b</passwd>",
                                   "<![CDATA[ <user> joe </user> <passwd>a&lt;b</passwd> ]]>",
                                   "<![CDATA[<user>joe</user><passwd>__base64:YTxi</passwd>]]>"}) {
    const auto qos =
        ConnectQos::parse("<qos><securityService>" + inside + "</securityService></qos>");
    BOOST_TEST(qos.name.login == "joe");
    BOOST_TEST(qos.password == "a<b");
  }
}

BOOST_AUTO_TEST_CASE(a_refusal_does_not_quote_the_password) {
  const auto* text =
      "<qos><securityService><![CDATA[<user>joe</user><passwd>a&hunter;</passwd>]]>"
      "</securityService></qos>";
  BOOST_CHECK_EXCEPTION(
      ConnectQos::parse(text), XmlBlasterError, [](const XmlBlasterError& refusal) {
        return std::string_view{refusal.what()}.find("hunter") == std::string_view::npos;
      });
}

BOOST_AUTO_TEST_CASE(priorities_are_digits_or_names) {
  BOOST_TEST(publish_qos("").priority == 5);
  BOOST_TEST(publish_qos("<priority> 0 </priority>").priority == 0);
  BOOST_TEST(publish_qos("<priority>LOW</priority>").priority == 3);
  BOOST_TEST(publish_qos("<PRIORITY>high8</PRIORITY>").priority == 8);
}

BOOST_AUTO_TEST_CASE(life_time_decides_whether_and_how_long_a_message_is_kept) {
  const auto for_ever = publish_qos("<expiration lifeTime='-1' remainingLife='-1'/>");
  BOOST_TEST((for_ever.retain && !for_ever.ttl));
  BOOST_TEST((publish_qos("<expiration lifeTime='900' remainingLife='400'/>").ttl == 400));
  BOOST_TEST(!publish_qos("<isVolatile>true</isVolatile>").retain);
  BOOST_TEST(!publish_qos("<destination>sue</destination>").retain);
  BOOST_TEST(publish_qos("<destination>sue</destination><expiration lifeTime='900'/>").retain);
}

}  // namespace blaster::xmlblaster
