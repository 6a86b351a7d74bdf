#include <boost/test/unit_test.hpp>

#include "config/config.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

Result<Config> settings_in(const std::string& text) {
  return parse_config("cluster.node.id=heron\n" + text, "file");
}

bool refuses_with(const std::string& text, std::string_view words) {
  const auto config = settings_in(text);
  return !config && text::contains(config.error().message, words);
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_catalogue_of_security_plugins_is_no_request_for_ldap) {
  BOOST_TEST(!!settings_in("Security.Server.Plugin[ldap][1.0]=org.example.Ldap"));
  BOOST_TEST(refuses_with("ldap.serverUrl=ldap://localhost", "LDAP is not offered"));
}

BOOST_AUTO_TEST_CASE(a_further_listener_is_no_misspelling_and_is_as_safe_as_the_first) {
  const auto config = settings_in(
      "plugin/socket_z/port=7608\nplugin/socket_z/compress/type=zlib:stream\n"
      "plugin/socket_z/SSL=false\nplugin/socket2/port=-1\nplugin/socket2/"
      "hostname=localhost\nplugin/rocket/port=1");
  BOOST_TEST_REQUIRE(!!config);
  BOOST_TEST_REQUIRE(config->socket_settings.ports.size() == 1U);
  BOOST_TEST(config->socket_settings.ports[0].port == 7608);
  BOOST_TEST(refuses_with("plugin/socket_z/port=7608\nplugin/socket_z/hostname=0.0.0.0",
                          "would let in anyone"));
}

BOOST_AUTO_TEST_CASE(a_tunnels_address_is_not_dialled) {
  const auto config = settings_in(
      "cluster.node[frodo]=<clusternode id='frodo'><connect><qos><address type='SOCKET'>"
      "<attribute name='useRemoteLoginAsTunnel'>true</attribute></address></qos></connect>"
      "</clusternode>\ncluster/securityService/frodo=<securityService type='htpasswd'/>");
  BOOST_TEST_REQUIRE(!!config);
  BOOST_TEST(!config->topology.at(0).address);
  BOOST_TEST(config->socket_settings.peers.at(0).dials_in);
}

BOOST_AUTO_TEST_CASE(mistakes_in_the_plugins_settings_are_named) {
  const auto rules = [](const std::string& action) {
    return "PriorizedDispatchPlugin/config=<msgDispatch><onStatus oid='a' content='b'><action " +
           action + "/></onStatus></msgDispatch>";
  };
  BOOST_TEST(!!settings_in(rules("do='queue,notifySender' ifPriority='LOW-7'")));
  BOOST_TEST(refuses_with(rules("do='keep' ifPriority='1'"), "'keep' is no action"));
  BOOST_TEST(refuses_with(rules("do='send' ifPriority='3-12'"), "from 0 to 9"));
  BOOST_TEST(refuses_with("DispatchPlugin/defaultPlugin=Mine,1.0", "is not offered"));
  BOOST_TEST(!!settings_in("MsgDistributorPlugin/defaultPlugin=undef"));
}

}  // namespace blaster
