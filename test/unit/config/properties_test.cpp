#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "config/file.hpp"
#include "config/settings.hpp"
#include "test/unit/config/texts.hpp"

namespace blaster::test {
namespace {

using namespace std::chrono_literals;
using loading::Draft;
using loading::Setting;

// An empty folder that is both the working and the home folder.
struct InEmptyHome {
  InEmptyHome() {
    BOOST_TEST_REQUIRE(mkdtemp(folder.data()) != nullptr);
    std::filesystem::current_path(folder);
    setenv("HOME", folder.c_str(), 1);
    unsetenv("XDG_STATE_HOME");
  }
  ~InEmptyHome() {
    std::filesystem::current_path(before);
    std::filesystem::remove_all(folder);
  }

  std::filesystem::path before = std::filesystem::current_path();
  std::string folder = std::filesystem::temp_directory_path() / "blaster-config-XXXXXX";
};

std::string default_file() {
  return *read_settings_file(BLASTER_SOURCE_DIR "/xmlBlaster.properties");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(properties)

BOOST_AUTO_TEST_CASE(the_syntax_is_javas) {
  for (const auto& [text, value] : Headers{{"passwd=a", "a"},
                                           {"  passwd : a b", "a b"},
                                           {"passwd a=b", "a=b"},
                                           {"passwd==a", "=a"},
                                           {"passwd=a\npasswd=b", "b"},
                                           {"passwd=a \\\n   b\\\n#c", "a b#c"},
                                           {"#x\\\npasswd=a\n!passwd=b", "a"},
                                           {"passwd=a\\\\\nb=c", "a\\"},
                                           {"passwd=a\\tb\\q", "a\tbq"},
                                           {"pass\\\n wd=a\\", "a"},
                                           {R"(passwd=\u00e9\ud83d\ude00é)", "é😀é"}}) {
    BOOST_TEST(accepted(text).password == value);
  }
}

BOOST_AUTO_TEST_CASE(a_file_as_editors_save_it_reads_like_a_clean_one) {
  for (const char* text : {"\xEF\xBB\xBFpasswd=ab\r\n", "passwd=a\\\r\n b\r\n", "x=1\rpasswd=ab\r",
                           "passwd=a\\ \t\n b  \n", "# M\xFCller\npasswd=ab"}) {
    BOOST_TEST(accepted(text).password == "ab");
  }
}

BOOST_AUTO_TEST_CASE(what_cannot_be_read_safely_is_refused_by_its_cause) {
  refused({"\xFF\xFEp\0=\0", 6}, {"node.properties", "UTF-16"});
  refused("a=b\\\n  M\xFCller", {"node.properties:2", "Latin-1"});
  refused("passwd=C:\\users", {":1", "hex digits"});
  refused("store/dir\u00A0=x", {"no-break space"});
  refused("cluster.node.id=\"hub\"", {"cluster.node.id", "quotes"});
  refused("store/dir=/data # big disk", {"store/dir", "comment"});
  refused("cluster.node[a]=\\\n<clusternode id='a'>\n</clusternode>", {":3", "backslash"});
}

BOOST_AUTO_TEST_CASE(variables_are_replaced_after_all_sources_are_merged) {
  const std::string text =
      "passwd[${who}]=${a[b]}$_{none}$x\na[b]=<${c}>\nc=file\nwho=hub\ncluster.node.id=${who}";
  const Config config = accepted(text, {"-c", "flag"});
  BOOST_TEST(config.password == "<flag>$_{none}$x");
  BOOST_TEST(config.notices.empty());
  setenv("BLASTER_TEST_DISK", "/disk", 1);
  BOOST_TEST(accepted("store/dir=${BLASTER_TEST_DISK}${file.separator}a").store_dir == "/disk/a");
}

BOOST_AUTO_TEST_CASE(unknown_unclosed_and_endless_variables_are_refused) {
  refused("\nstore/dir=${nowhere}", {"node.properties:2: store/dir", "${nowhere}"});
  refused("store/dir=${a", {"not closed"});
  refused("store/dir=${a}\na=${store/dir}", {"themselves"});
  std::string doubling = "store/dir=${v40}\nv0=x\n";
  for (int i = 0; i < 40; ++i)
    doubling +=
        "v" + std::to_string(i + 1) + "=" + times(2, "${v" + std::to_string(i) + "}") + "\n";
  refused(doubling, {"without end"});
}

BOOST_AUTO_TEST_CASE(values_take_units_and_are_refused_if_they_do_not_parse) {
  const Config config = accepted(
      "limits/messageBytes=1.5 MiB\nstore/maxBytes=2GB\ndispatch/connection/delay=250\n"
      "cluster/grace=2s\nlogging/json=YES\nsecurity/origins= a , b,\nlimits/topics=");
  BOOST_TEST(config.limits.message_bytes == 1536 * kKiB);
  BOOST_TEST(config.store_max_bytes.value() == 2'000'000'000U);
  BOOST_TEST((config.link_delay == 250ms && config.grace == 2s && config.log_json));
  BOOST_TEST(config.security.origins == (Names{"a", "b"}));
  BOOST_TEST(config.limits.topics == Limits{}.topics);
  for (const auto& [key, value] : Headers{{"limits/topics", "1,000"},
                                          {"limits/topics", "0"},
                                          {"limits/topics", "-1"},
                                          {"limits/messageBytes", "1 TiB"},
                                          {"store/maxBytes", "99999999999999999999"},
                                          {"cluster/grace", "5 MiB"},
                                          {"tls/required", "flase"},
                                          {"plugin/socket/port", "70000"},
                                          {"logging/level", "loud"}}) {
    refused("", {"command line", key, value}, {"-" + key, value});
  }
}

BOOST_AUTO_TEST_CASE(a_near_miss_gets_a_suggestion) {
  refused("\n\nsecurity/htpaswd=users",
          {"node.properties:3: security/htpaswd", "did you mean security/htpasswd?"});
  refused("plugin.websocket.port=1", {"plugin/websocket/port?"});
  refused("cluster.nodes[a]=x", {"cluster.node[ID]?"});
  refused("bootstrapport=1", {"bootstrapPort?"});
  refused("limits/everything=1", {"-help"});
}

BOOST_AUTO_TEST_CASE(the_originals_keys_are_listed_once_as_unused) {
  const Config config = accepted(
      "jacorb.x=${java.home}\nProtocolPlugin[IOR][1.0]=\npasswd[other]=x\nbootstrapPort=1");
  BOOST_TEST(config.notices == Names{"unused keys: ProtocolPlugin[IOR][1.0], jacorb.x"});
}

BOOST_AUTO_TEST_CASE(a_nodes_own_key_beats_the_plain_one_and_a_flag_beats_both) {
  const std::string text =
      "cluster.node.id=a\n/node/a/store/dir=/a\n/node/b/store/dir=/b\nstore/dir=/all";
  BOOST_TEST(accepted(text).store_dir == "/a");
  BOOST_TEST(accepted(text, {"-cluster.node.id", "c"}).store_dir == "/all");
  BOOST_TEST(accepted(text, {"--store/dir=/flag"}).store_dir == "/flag");
}

BOOST_AUTO_TEST_CASE(the_argument_after_a_flag_is_always_its_value) {
  BOOST_TEST(accepted("", {"-passwd", "-help"}).password == "-help");
  BOOST_TEST(accepted("", {"-plugin/socket/port", "-5"}).socket.port == 0);
  refused("", {"-store/dir has no value"}, {"-store/dir"});
  refused("", {"argument 1", "-propertyFile"}, {"hub.properties"});
}

BOOST_FIXTURE_TEST_CASE(the_named_file_is_read_on_top_of_the_base_file, InEmptyHome) {
  std::ofstream{"xmlBlaster.properties"} << "cluster.node.id=base\npasswd=base\nlimits/jobs=1";
  std::ofstream{"hub.properties"} << "cluster.node.id=hub\nlimits/jobs=2";
  const auto invocation =
      load_invocation({"-limits/jobs", "3", "-check", "-propertyFile", "hub.properties"});
  BOOST_TEST_REQUIRE(bool{invocation});
  BOOST_TEST((invocation->action == Invocation::Action::check));
  BOOST_TEST(invocation->config.password == "base");
  BOOST_TEST(invocation->config.limits.jobs == 3U);
  BOOST_TEST(invocation->config.store_dir == folder + "/.local/state/blaster/hub");
}

BOOST_FIXTURE_TEST_CASE(a_missing_file_is_refused_but_never_hides_the_help, InEmptyHome) {
  for (const Names& flags : {Names{"-propertyFile", "gone"}, Names{"-security/htpasswd", "gone"}}) {
    BOOST_TEST(text::contains(load_invocation(flags).error().message, "cannot read gone"));
  }
  BOOST_TEST(!load_invocation({"-propertyFile", "."}));
  BOOST_TEST(
      (load_invocation({"-propertyFile", "gone", "--help"})->action == Invocation::Action::help));
}

BOOST_AUTO_TEST_CASE(the_default_file_lists_exactly_the_settings_with_their_defaults) {
  const std::string file = default_file();
  const auto lines = trimmed_lines(file, "");
  Names listed;
  for (const std::string_view line : *lines) {
    BOOST_TEST((line.empty() || line.starts_with('#')), "it must set nothing: " << line);
    if (line.size() > 1 && line[1] != ' ') listed.emplace_back(line.substr(1));
  }
  Names read;
  Draft draft;
  for (const Setting& setting : settings_of(draft))
    read.push_back(std::string{setting.key} + "=" + setting.show());
  BOOST_TEST(listed == read, boost::test_tools::per_element());

  std::string uncommented;
  for (const std::string& line : listed) uncommented += line + "\n";
  Draft reread;
  reread.config = accepted(uncommented);
  BOOST_TEST(reread.config.notices.empty());
  reread.config.node_id = reread.config.store_dir = "";
  Names shown;
  for (const Setting& setting : settings_of(reread))
    shown.push_back(std::string{setting.key} + "=" + setting.show());
  BOOST_TEST(shown == read, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(every_limit_has_a_setting_of_its_own) {
  Draft draft;
  std::map<const std::size_t*, int> uses;
  for (const Setting& setting : settings_of(draft)) {
    if (const auto* amount = std::get_if<Setting::Amount>(&setting.target)) ++uses[amount->value];
  }
  uses.erase(&draft.config.callback_entries);
  const auto sizes = sizeof(Limits) - sizeof(Limits::by_domain) + 2 * sizeof(Quota);
  BOOST_TEST(uses.size() == sizes / sizeof(std::size_t));
  for (const auto& use : uses) BOOST_TEST(use.second == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
