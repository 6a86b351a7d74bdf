#include <boost/test/unit_test.hpp>
#include <future>

#include "broker/access/policy.hpp"
#include "broker/access/users.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

// Hashes of "pw".
constexpr const char* kBcrypt = "$2y$04$abcdefghijklmnopqrstuuyvPXIbu7xe6/CED2DzX8z6Si09MlzlW";
constexpr const char* kDes = "abzlUXK5ed5rs";
constexpr const char* kMd5 = "$1$salt$IXp9zPHZ94CMcVBXaZFPN/";
constexpr const char* kSha256 = "$5$rounds=1000$salt$gdEupGonUIiJCMc1vfHpiFjFhRA3Jf3USQ7IYKjZitD";

Users users_of(const std::string& text) {
  auto users = Users::parse(text, "users");
  BOOST_TEST_REQUIRE(bool{users}, (users ? "" : users.error().message));
  return *users;
}

Policy sample_policy() {
  SecuritySettings settings{"users"};
  settings.read = {
      {"ann", {"NEWS", "plant/*/temp*"}}, {"hub", {"*"}}, {"gone", {"*"}}, {"*", {"PUBLIC"}}};
  settings.write = {{"ann", {""}}};
  settings.nodes = {"hub", "gone"};
  settings.admins = {"ann", "gone"};
  return {settings, {"ann", "hub", "joe"}};
}

}  // namespace

BOOST_AUTO_TEST_CASE(without_a_users_file_everything_is_allowed) {
  const Policy policy{{}, {}};
  BOOST_TEST(!policy.requires_login());
  BOOST_TEST((policy.knows("x") && policy.may("x", Right::write, "A") && policy.is_node("x") &&
              policy.is_admin("x")));
}

BOOST_AUTO_TEST_CASE(a_user_has_only_the_rights_given) {
  const Policy policy = sample_policy();
  for (const char* domain : {"NEWS", "PUBLIC", "plant/1/temp", "plant//temperature"}) {
    BOOST_TEST(policy.may("ann", Right::read, domain), domain);
    BOOST_TEST(!policy.may("ann", Right::write, domain), domain);
  }
  for (const char* domain : {"", "*", "NEWS2", "news", "plant/temp", "my plant/1/temp"}) {
    BOOST_TEST(!policy.may("ann", Right::read, domain), domain);
  }
  BOOST_TEST(!policy.may("joe", Right::read, "NEWS"));
  BOOST_TEST((policy.is_node("hub") && !policy.is_node("ann") && policy.is_admin("ann") &&
              !policy.is_admin("hub")));
}

BOOST_AUTO_TEST_CASE(a_nodes_own_domain_counts_as_the_default_domain) {
  const Policy policy = sample_policy();
  for (const char* domain : {"", "__node/hub"}) {
    BOOST_TEST((policy.may("ann", Right::write, domain) && policy.may("hub", Right::read, domain)));
    BOOST_TEST(!policy.may("joe", Right::read, domain));
  }
}

BOOST_AUTO_TEST_CASE(a_user_removed_from_the_file_loses_everything) {
  const Policy policy = sample_policy();
  BOOST_TEST(!(policy.knows("gone") || policy.may("gone", Right::read, "PUBLIC") ||
               policy.is_node("gone") || policy.is_admin("gone")));
}

BOOST_AUTO_TEST_CASE(the_node_itself_may_do_everything) {
  BOOST_TEST(!sample_policy().check("", Right::write, "NEWS"));
}

BOOST_AUTO_TEST_CASE(a_refusal_names_the_setting_that_would_allow_it) {
  const Error error = sample_policy().check("joe", Right::write, "NEWS").value();
  BOOST_TEST((error.code == Code::forbidden));
  BOOST_TEST(text::contains(error.message, "security/write[joe]"));
}

BOOST_AUTO_TEST_CASE(whatever_changes_state_needs_write) {
  for (const Op op : {Op::publish, Op::erase, Op::send, Op::pull, Op::done, Op::worker, Op::elect,
                      Op::remove, Op::register_ids, Op::work_notice}) {
    BOOST_TEST((right_for(op) == Right::write), name_of(op));
  }
  for (const Op op : {Op::subscribe, Op::ack, Op::get, Op::peek, Op::query, Op::read_log,
                      Op::open_durable, Op::drop_durable}) {
    BOOST_TEST((right_for(op) == Right::read), name_of(op));
  }
  BOOST_TEST(!right_for(Op::ping));
}

BOOST_AUTO_TEST_CASE(only_the_users_own_password_verifies) {
  for (const std::string hash : {kBcrypt, kDes, kMd5, kSha256}) {
    const Users users = users_of("ann:" + hash);
    BOOST_TEST(users.verify("ann", "pw"), hash);
    for (const std::string& wrong : Names{"", "Pw", hash, {"pw\0x", 4}, std::string(600, 'p')})
      BOOST_TEST(!users.verify("ann", wrong));
    BOOST_TEST(!users.verify("joe", "pw"));
  }
  BOOST_TEST(!users_of("").verify("ann", "pw"));
}

BOOST_AUTO_TEST_CASE(threads_may_verify_at_once) {
  const Users users = users_of(std::string{"ann:"} + kBcrypt + "\njoe:" + kDes);
  const auto logs_in = [&](const char* user) {
    bool right = true;
    for (int i = 0; i < 20; ++i)
      right = right && users.verify(user, "pw") && !users.verify(user, "no");
    return right;
  };
  auto other = std::async(std::launch::async, logs_in, "ann");
  BOOST_TEST(logs_in("joe"));
  BOOST_TEST(other.get());
}

BOOST_AUTO_TEST_CASE(a_users_file_as_editors_save_it_reads_like_a_clean_one) {
  const Users users = users_of(std::string{"\xEF\xBB\xBFjoe:"} + kDes +
                               " \r\n\r\n# note\r\nann:" + kBcrypt + ":Ann");
  BOOST_TEST((users.verify("joe", "pw") && users.verify("ann", "pw")));
  BOOST_TEST(users.names().size() == 2U);
}

BOOST_AUTO_TEST_CASE(xmlblasters_limits_on_a_users_calls_are_not_dropped_in_silence) {
  for (const char* field : {"!erase", " ! subscribe,get", "connect,publish(a;b)", "unSubscribe"}) {
    const auto users = Users::parse(std::string{"ann:"} + kDes + ":" + field, "users");
    BOOST_TEST_REQUIRE(!users, field);
    BOOST_TEST(text::contains(users.error().message, "security/write[ann]"));
  }
}

BOOST_AUTO_TEST_CASE(a_bad_line_is_refused_by_file_and_line_and_not_repeated) {
  for (const std::string& line :
       Names{"joe:hunter2", "joe:$apr1$hunter2$abcdefghijklmnopqrstuv",
             "joe:{SHA}hunter2=", "joe:$2y$05$hunter2", "joe:", "joe hunter2",
             std::string{":"} + kDes, std::string{"ann:"} + kDes}) {
    const auto users = Users::parse(std::string{"ann:"} + kDes + "\n" + line, "users");
    BOOST_TEST_REQUIRE(!users, line);
    BOOST_TEST(users.error().message.starts_with("users:2: "));
    BOOST_TEST(!text::contains(users.error().message, "hunter2"));
  }
}

}  // namespace blaster
