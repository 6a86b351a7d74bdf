#include <boost/test/unit_test.hpp>

#include "broker/access/policy.hpp"
#include "broker/log/selector_index.hpp"
#include "broker/log/slice.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

// All of up to three of these levels. Only the last may be `#`.
Names joined(const Names& levels) {
  Names all = levels;
  for (std::size_t at = 0; at < all.size(); ++at) {
    if (all[at].ends_with('#') || std::ranges::count(all[at], '/') == 2) continue;
    for (const auto& level : levels) all.push_back(all[at] + '/' + level);
  }
  std::erase(all, "");
  return all;
}

Selector selecting(const std::string& topic) { return *Selector::compile({topic}); }

Result<Config> with_rights(const std::string& lines) {
  return parse_config("store/dir=data\nsecurity/htpasswd=users\n" + lines, "test");
}

struct Reader {
  const Selector& selector() const { return own; }
  Selector own;
};

std::vector<Reader*> readers_of(SelectorIndex<Reader>& index, std::string_view topic) {
  std::vector<Reader*> found;
  const auto message =
      Slice::of(BlockBuilder::of({.topic = topic}), std::make_shared<const Envelope>());
  index.match(message, {}, [&](const auto& readers, const Slice& /*run*/) { found = readers; });
  return found;
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_narrowed_selector_matches_just_what_it_and_the_rights_both_match) {
  const auto patterns = joined({"a", "b", "+", "#"});
  const auto topics = joined({"a", "b", ""});
  for (const auto& pattern : patterns) {
    const auto asked = selecting(pattern);
    for (const auto& right : patterns) {
      const NameFilter readable{{right, "b/b"}};
      // As the master of a durable subscription has it, from its record.
      const auto narrowed = *Selector::compile(asked.within(readable).text());
      const auto prefixes = narrowed.prefixes();
      for (const auto& topic : topics) {
        const bool wanted = asked.matches_topic(topic) && readable.admits(topic);
        const auto scans =
            std::ranges::count_if(prefixes, [&](auto prefix) { return topic.starts_with(prefix); });
        if (narrowed.matches_topic(topic) == wanted && (!wanted || scans == 1)) continue;
        BOOST_FAIL(pattern << " within " << right << " is wrong about " << topic);
      }
    }
  }
  BOOST_TEST(selecting("a/#").within(NameFilter{{"b/+"}}).matches_nothing());
}

BOOST_AUTO_TEST_CASE(the_index_finds_the_same_readers_whatever_a_messages_neighbours_are) {
  BlockBuilder builder;
  const auto topics = joined({"a", "ab", ""});
  for (const auto& topic : topics) builder.add({.topic = topic});
  for (const auto& topic : Names{topics.rbegin(), topics.rend()}) builder.add({.topic = topic});
  const auto messages = Slice::of(builder.seal(), std::make_shared<const Envelope>());
  for (const auto& pattern : joined({"a", "+", "#"})) {
    for (const auto* second : {"#", "a/#", "a/ab", "+/a/#"}) {
      Reader one{selecting(pattern)};
      Reader other{selecting(second)};
      SelectorIndex<Reader> index;
      index.add(one);
      index.add(other);
      std::vector<std::vector<Reader*>> found;
      index.match(messages, {}, [&](const auto& readers, const Slice& run) {
        found.insert(found.end(), run.count, readers);
      });
      for (std::uint32_t at = 0; at < messages.count; ++at) {
        BOOST_REQUIRE(found.at(at) == readers_of(index, messages[at].topic));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(the_index_finds_a_narrowed_reader_once_and_for_its_own_topics_only) {
  Reader ann{selecting("#").within(NameFilter{{"users/ann/#", "+/ann/mail"}})};
  Reader joe{selecting("users/#").within(NameFilter{{"users/joe/#", "+/ann/mail"}})};
  SelectorIndex<Reader> index;
  index.add(ann);
  index.add(joe);
  BOOST_TEST(readers_of(index, "users/ann/mail").size() == 2U);
  BOOST_TEST((readers_of(index, "users/joe") == std::vector{&joe}));
  BOOST_TEST(readers_of(index, "users/bob").empty());
  index.remove(ann);
  BOOST_TEST((readers_of(index, "users/ann/mail") == std::vector{&joe}));
}

BOOST_AUTO_TEST_CASE(one_line_gives_each_ship_its_own_domain_and_lets_it_link) {
  const auto config = with_rights("security/write[ship-*]=ships/%u\nsecurity/nodes=ship-*\n");
  const Policy policy{config->security, {"ship-1", "ship-*", "ship-1/x", "shore"}};
  BOOST_TEST(policy.may("ship-1", Right::write, "ships/ship-1"));
  BOOST_TEST(!policy.may("ship-1", Right::write, "ships/ship-2"));
  BOOST_TEST(!policy.may("ship-*", Right::write, "ships/ship-2"));
  BOOST_TEST(!policy.may("ship-1/x", Right::write, "ships/ship-1/x"));
  BOOST_TEST(!policy.may("shore", Right::write, "ships/shore"));
  BOOST_TEST((policy.is_node("ship-1") && !policy.is_node("shore") && !policy.is_node("ship-2")));
}

BOOST_AUTO_TEST_CASE(a_right_or_quota_that_is_amiss_is_refused_with_its_line) {
  for (const std::string line : {"security/read[ann]=NEWS[a,b]", "security/read[ann]=NEWS[]",
                                 "security/read[ann]=NEWS[a#]", "security/read[ann]=NEWS[#/a]",
                                 "limits/addressRate[nowhere]=1", "limits/userRate[a]=fast"}) {
    const auto config = with_rights(line);
    BOOST_TEST((!config && text::contains(config.error().message, "test:3")), line);
  }
}

}  // namespace blaster
