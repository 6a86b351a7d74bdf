#include "test/unit/config/texts.hpp"

namespace blaster::test {
namespace {

// "HOST:PORT", then " tls" and " zlib" as they apply.
std::string dialled(const std::string& inside, const Names& flags = {}) {
  const auto found = accepted(node("hub", inside), flags).topology.at(0).address;
  if (!found) return "none";
  return found->host + ":" + std::to_string(found->port) + (found->tls ? " tls" : "") +
         (found->compress ? " zlib" : "");
}

// "WEBSOCKET SOCKET", with ? after a port that may be given up.
std::string ports(const std::string& text) {
  const Config config = accepted("cluster.node.id=me\n" + text);
  const auto show = [](const Listener& listener) {
    return std::to_string(listener.port) + (listener.optional && listener.port != 0 ? "?" : "");
  };
  return show(config.websocket) + " " + show(config.socket);
}

std::string login(const std::string& inside) {
  return "<connect><securityService>" + inside + "</securityService></connect>";
}

}  // namespace

BOOST_AUTO_TEST_SUITE(topology)

BOOST_AUTO_TEST_CASE(addresses_are_read_in_all_the_originals_forms) {
  for (const auto& [inside, expected] :
       Headers{{address("wss://hub.example:443/ws"), "hub.example:443 tls"},
               {address("ws://[::1]"), "::1:3412"},
               {address("socket://:7700", "SOCKET"), "127.0.0.1:7700"},
               {"<connect><address> hub </address></connect>", "hub:7607"},
               {"<connect><qos><address type='IOR' "
                "port='1'/><address>a:2</address><address>b:3</address></qos></connect>",
                "a:2"},
               {address("a:2", "SOCKET") + address("ws://b:3"), "b:3"},
               {address("socket://a:2", "socket_ssl"), "a:2 tls"},
               {address("socket://a:2", "SOCKET_ZLIB"), "a:2 zlib"},
               {"<connect><address retries='-1'>a:2<compress "
                "type='zlib:stream'/><burstMode/></address></connect>",
                "a:2 zlib"},
               {"<connect><qos><queue relating='callback'><callback>b:3</callback></queue>"
                "<queue "
                "relating='connection'><address>a:2</address></queue></qos></connect><disconnect/>",
                "a:2"},
               {address("socket://a:-1", "SOCKET"), "none"},
               {address("http://a:2", "XMLRPC"), "none"},
               {"", "none"}}) {
    BOOST_TEST(dialled(inside) == expected);
  }
  BOOST_TEST(dialled(address("a:2", "SOCKET"), {"-dispatch/connection/plugin/socket/SSL", "true",
                                                "-plugin/socket/compress/type", "zlib"}) ==
             "a:2 tls zlib");
}

BOOST_AUTO_TEST_CASE(entries_for_one_node_add_up_across_the_key_families) {
  const Config config =
      accepted("cluster.node.master[x]=<clusternode id='hub'>" + master("B") + "</clusternode>\n" +
               "cluster.node.info[y]=<clusternode id=\"hub\">" + address("ws://:1") +
               "</clusternode>\n" + node("hub", master("A")));
  BOOST_TEST_REQUIRE(config.topology.size() == 1U);
  BOOST_TEST(config.topology[0].address.value().port == 1);
  BOOST_TEST(config.topology[0].rules.at(0).domains == Names{"A"});
  BOOST_TEST(config.topology[0].rules.at(1).domains == Names{"B"});
  BOOST_TEST(config.security.nodes == Names{"hub"});
  BOOST_TEST(accepted("cluster=false\n" + node("hub", "")).topology.empty());
}

BOOST_AUTO_TEST_CASE(a_repeated_key_and_a_doubtful_id_are_pointed_out) {
  const std::string hub = node("hub", master("A"));
  BOOST_TEST(text::contains(accepted(hub + hub, {"-cluster.node.id", "hub"}).notices.at(0),
                            "same key at node.properties:1"));
  BOOST_TEST(
      text::contains(accepted(hub, {"-cluster.node.id", "Hub"}).notices.at(0), "one of hub"));
  BOOST_TEST(accepted(hub, {"-cluster.node.id", "lighthouse"}).notices.empty());
}

BOOST_AUTO_TEST_CASE(forms_that_the_original_documents_but_ignores_work) {
  const Config config =
      accepted(node("hub", "<master><![CDATA[<key domain='A'/>]]><key oid='t'/></master>"));
  BOOST_TEST(config.topology.at(0).rules.at(0).domains == Names{"A"});
  BOOST_TEST(config.topology.at(0).rules.at(0).topics == Names{"t"});
}

BOOST_AUTO_TEST_CASE(a_links_password_comes_from_its_security_service) {
  for (const char* inside :
       {"<passwd>a&amp;b</passwd>", "<![CDATA[<user>me</user><passwd>a&b</passwd>]]>",
        "<passwd>__base64:YSZi</passwd>"}) {
    const Config config = accepted(node("hub", address("ws://:1") + login(inside)));
    BOOST_TEST(config.topology.at(0).address.value().password.value() == "a&b");
  }
}

BOOST_AUTO_TEST_CASE(bad_markup_is_refused_by_file_line_key_and_remedy) {
  for (const auto& [inside, remedy] :
       Headers{{master("A", "dirtyread='true'"), "did you mean 'dirtyRead'?"},
               {"<mastr/>", "did you mean 'master'?"},
               {"<connect><adress/></connect>", "did you mean 'address'?"},
               {master("A", "dirtyRead='yes'"), "true or false"},
               {master("A", "partition='65536'"), "0 to 65535"},
               {master("A", "stratum='-1'"), "0 to 65535"},
               {master("A&#10;"), "control character"},
               {master("A", "group='&#9;'"), "control character"},
               {master("A", "group=‘a’"), "typographic"},
               {master("A", "type='Mine'"), "DomainToMaster"},
               {master("A", "group='g' stratum='1'"), "stratum 0"},
               {rule("group='g'", "<key oid='t'/>"), "DOMAIN keys"},
               {rule("", "<key queryType='XPATH'>//a[</key>"), "XPath"},
               {rule("", "<filter type='Sql92Filter'/>"), "Sql92Filter"},
               {rule("", "<key/>"), "domain='NAME'"},
               {"<master>", "malformed XML"},
               {"# note", "<!--"},
               {address("ws://a:99999"), "1 to 65535"},
               {address("http://a:1"), "ws://"}}) {
    refused("\n" + node("hub", inside), {"node.properties:2: cluster.node[hub]: ", remedy});
  }
  refused("cluster.node[a]=<!DOCTYPE a><clusternode id='a'/>", {"cluster.node[a]", "DOCTYPE"});
  refused("cluster.node[a]=<clusternode/>", {"id='NAME'"});
  refused("cluster.node.id=../up", {"cluster.node.id", "slash"});
}

BOOST_AUTO_TEST_CASE(two_masters_of_a_domain_need_a_group_or_partitions) {
  refused(node("a", master("D")) + node("b", master("D")),
          {":2", ":1", "'D'", "`group`", "`partition`"});
  refused(node("a", master("D", "group='g'")) + node("b", master("D", "group='h'")),
          {"two masters"});
  for (const char* attributes : {"partition='1'", "stratum='1'"})
    accepted(node("a", master("D")) + node("b", master("D", attributes)));
  refused(node("b", master("D", "partition='1'")), {"no partition 0"});
}

BOOST_AUTO_TEST_CASE(members_of_a_group_agree_and_can_reach_etcd_and_each_other) {
  const std::string member = master("D", "group='g'");
  const std::string pair = node("a", member) + node("b", address("ws://:2") + member);
  const Names as_a{"-cluster.node.id", "a", "-cluster/etcd", "http://127.0.0.1:2379"};
  accepted(pair);  // A slave needs no etcd.
  accepted(pair + node("c", member), as_a);
  refused(pair, {"group 'g'", "cluster/etcd"}, {"-cluster.node.id", "a"});
  refused(pair + node("c", member) + node("d", member), {"neither can dial"}, as_a);
  refused(pair + node("c", master("E", "group='g'")), {"cluster.node[c]", "same domains"});
  refused(pair + node("c", master("D", "group='g' partition='1'")), {"partition 1"});
}

BOOST_AUTO_TEST_CASE(a_default_port_gives_way_where_the_other_was_chosen) {
  for (const auto& [text, expected] :
       Headers{{"", "3412 7607"},
               {"bootstrapPort=1", "1 7607?"},
               {"bootstrapPort=1\nplugin/websocket/port=2", "2 7607?"},
               {"plugin/socket/port=2", "3412? 2"},
               {"bootstrapPort=0", "0 7607"},
               {"bootstrapPort=7607", "7607 0"},
               {node("me", address("ws://:1")), "1 7607?"},
               {node("me", address("ws://:1")) + "bootstrapPort=2", "2 7607?"},
               {node("me", address("ws://:1") + address(":2", "SOCKET")), "1 2"},
               {node("other", address("ws://:1")), "3412 7607"}}) {
    BOOST_TEST(ports(text) == expected);
  }
  refused("bootstrapPort=1\nplugin/socket/port=1", {":2", "both listen on port 1"});
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(safety)

BOOST_AUTO_TEST_CASE(listening_off_loopback_needs_users_and_tls) {
  for (const std::string key :
       {"plugin/websocket/hostname", "plugin/socket/hostname", "bootstrapHostname"}) {
    for (const char* host : {"=0.0.0.0\n", "=::\n", "=127.0.0.1.example\n"}) {
      const std::string open = key + host;
      refused(open + "tls/required=false", {key, "security/htpasswd"});
      refused(open + "tls/cert=c\ntls/key=k", {key, "security/htpasswd"});
      refused(open + "security/htpasswd=u", {key, "tls/cert"});
      accepted(open + "security/htpasswd=u\ntls/required=false");
      accepted(open + "security/htpasswd=u\ntls/cert=c\ntls/key=k");
    }
    for (const char* host : {"=127.0.0.2", "=[::1]", "=localhost", "="}) accepted(key + host);
  }
}

BOOST_AUTO_TEST_CASE(neither_a_password_nor_etcd_crosses_a_network_in_the_clear) {
  for (const std::string& text :
       Names{"passwd=x\n" + node("hub", address("ws://hub")),
             node("hub", address("ws://hub") + login("<passwd>x</passwd>")),
             "cluster/etcd=https://a:1, http://b:1\n"}) {
    refused(text, {"node.properties:", "tls/required=false"});
    accepted(text + "tls/required=false");
  }
  accepted("passwd=x\n" + node("hub", address("wss://hub")) + node("near", address("ws://:1")));
}

BOOST_AUTO_TEST_CASE(what_only_looks_like_a_pattern_is_refused_or_named) {
  accepted(node("hub", master("plant/*")));
  refused(node("hub", master("plant/**")), {"plant/**", "one *"});
  const auto names = [](const std::string& text, std::string_view name) {
    const auto notices = accepted("security/htpasswd=users\n" + text).notices;
    return std::ranges::any_of(notices, [&](auto& notice) { return text::contains(notice, name); });
  };
  BOOST_TEST(names(node("hub", master("plant/+/heat")), "plant/+/heat"));
  BOOST_TEST(names(node("hub", master("A,B")), "A,B"));
  BOOST_TEST(names(node("hub", rule("", "<key oid='score*'/>")), "score*"));
  BOOST_TEST(names("security/read[ann]=plant/#", "plant/#"));
  BOOST_TEST(names("security/write[ann]=plant.>", "plant.>"));
  BOOST_TEST(names("security/origins=app.example", "app.example"));
  BOOST_TEST(names("security/hosts=*.example", "*.example"));
  BOOST_TEST(names(node("hub", master("(default)")), "(default)"));
  BOOST_TEST(names(node("ship-*", master("A")), "id='ship-*'"));
  BOOST_TEST(names("security/read[ann]=A;B", "A;B"));
  BOOST_TEST(names("cluster/mirror=charts/#", "charts/#"));
  BOOST_TEST(names("log/maxAge[ships/#]=1h", "ships/#"));
  BOOST_TEST(names("limits/userRate[sensor-#]=3", "sensor-#"));
  BOOST_TEST(names("passwd[ship-*]=x", "ship-*"));
  BOOST_TEST(names("/node/ship-*/log/maxAge=1h", "ship-*"));
  BOOST_TEST(!names("cluster/mirror=plant/*\nlimits/userRate[plant*]=3", "plant"));
  BOOST_TEST(!names("security/read[ann]=plant/*, plant.*, plant/c++", "plant"));
}

BOOST_AUTO_TEST_CASE(a_key_that_asks_for_protection_is_honoured_or_refused) {
  const std::string users = "Security.Server.Plugin.htpasswd.secretfile=";
  BOOST_TEST(accepted(users + "NONE").security.htpasswd.empty());
  BOOST_TEST(accepted(users + "users").security.htpasswd == "users");
  BOOST_TEST(accepted("plugin/socket/SSL=true\ntls/cert=c\ntls/key=k").tls.socket_ssl);
  for (const char* key :
       {"-/node/hub/plugin/socket/SSL", "-/node/hub/dispatch/connection/plugin/socket/SSL"}) {
    BOOST_TEST(dialled(address("a:2", "SOCKET"), {key, "true"}) == "a:2 tls");
  }
  refused("plugin/socket/SSL=true", {"plugin/socket/SSL", "tls/cert"});
  refused("plugin/socket_ssl/SSL=true", {"plugin/socket/SSL=true"});
  refused("ldap.serverUrl=ldap://localhost", {"security/htpasswd"});
  refused("security/read[ann]=A", {"security/htpasswd"});
  refused("tls/cert=c", {"tls/key"});
}

BOOST_AUTO_TEST_CASE(the_originals_users_keep_their_rights_until_some_are_set) {
  const std::string users = "Security.Server.Plugin.htpasswd.secretfile=users\n";
  BOOST_TEST(accepted(users).security.write.at("*") == Names{"*"});
  const SecuritySettings narrowed = accepted(users + "security/read[ann]=A, (default)").security;
  BOOST_TEST(narrowed.read.at("ann") == (Names{"A", ""}));
  BOOST_TEST(narrowed.write.empty());
  BOOST_TEST(accepted("security/htpasswd=users").security.write.empty());
}

BOOST_AUTO_TEST_CASE(no_error_repeats_a_password) {
  for (const std::string& text :
       Names{"passwd=${hunter2}", "passwd=\\uhunter2",
             node("hub", login("<passwd>&hunter2;</passwd>")),
             node("hub", login("<passwd>${hunter2}</passwd>")),
             node("hub", address("ws://me:hunter2@hub")), "cluster/etcd=http://me:hunter2@a"}) {
    BOOST_TEST(!text::contains(refused(text, {"node.properties:1"}), "hunter2"), text);
  }
  BOOST_TEST(!text::contains(refused("", {"argument 3"}, {"-passwd", "my", "hunter2"}), "hunter2"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
