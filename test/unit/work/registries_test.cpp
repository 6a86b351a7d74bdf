#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <map>
#include <random>

#include "test/support/seeds.hpp"
#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

Request on_registry(Op op, const std::string& set = {}, Names ids = {}) {
  auto request = with(on_queue(op, ""), &Request::registry, "users");
  request.set = set;
  request.ids = std::move(ids);
  return request;
}

Where named(const std::string& set) { return {Where::Kind::set, set}; }
Where combined(Where::Kind kind, std::vector<Where> operands) {
  return {kind, "", {}, {}, std::move(operands)};
}
Request query_of(const Where& where) {
  return with(on_registry(Op::query), &Request::where, where);
}

Names numbered_ids(int count) {
  Names ids;
  for (int id = 0; id < count; ++id) ids.push_back(std::to_string(id));
  return ids;
}

struct RegistryModel {
  struct Entry {
    std::optional<Scalar> value;
    std::uint64_t connection = 0;
  };
  std::map<std::string, std::map<std::string, Entry>> sets_by_id;

  static bool at_most(const Scalar& a, const Scalar& b) {
    if (a.number.has_value() != b.number.has_value()) return false;
    return a.number <= b.number && a.text <= b.text;
  }

  static bool matches(const Where& where, const std::map<std::string, Entry>& sets) {
    if (where.kind == Where::Kind::set) {
      if (!sets.contains(where.set)) return false;
      const auto& value = sets.at(where.set).value;
      return (!where.from || (value && at_most(*where.from, *value))) &&
             (!where.to || (value && at_most(*value, *where.to)));
    }
    std::size_t matching = 0;
    for (const auto& operand : where.operands) matching += matches(operand, sets) ? 1 : 0;
    if (where.kind == Where::Kind::all) return matching == where.operands.size();
    return (matching != 0) == (where.kind == Where::Kind::any);
  }

  Names query(const Where& where) const {
    Names ids;
    for (const auto& [id, sets] : sets_by_id) {
      if (!sets.empty() && matches(where, sets)) ids.push_back(id);
    }
    return ids;
  }
};

class RegistryTrial {
 public:
  explicit RegistryTrial(std::uint64_t seed) : random_{seed}, master_{seed} {}

  void step() {
    const auto roll = below(20);
    if (roll < 7) return register_ids();
    if (roll < 10) return unregister_ids();
    if (roll < 18) return query();
    if (roll == 18) {
      master_.ask(on_registry(Op::register_ids, "A", {"lost in the crash"}));
      return master_.restart();
    }
    const auto connection = 1 + below(2);
    master_.disconnect({"", 7, connection});
    for (auto& entry : model_.sets_by_id) {
      std::erase_if(entry.second, [&](auto& set) { return set.second.connection == connection; });
    }
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  // Names that are each other's prefixes, and bytes at both ends of the order.
  std::string some_set() { return Names{"A", "AB", "B", "\xc3\xa9", "C"}[below(5)]; }
  Names some_ids() {
    Names ids(below(4) == 0 ? 150 : 4);
    for (auto& id : ids) id = std::to_string(below(120)) + Names{"", "\x01", "\xc3\xbf"}[below(3)];
    return ids;
  }
  std::optional<Scalar> some_value(bool text) {
    if (below(3) == 0) return std::nullopt;
    if (text) return Scalar{{}, std::to_string(below(20))};
    return Scalar{static_cast<double>(below(20)) / 2 - 5, {}};
  }

  Where some_where(int depth) {
    const auto kind = static_cast<Where::Kind>(depth == 0 ? 0 : below(4));
    if (kind == Where::Kind::set) {
      const bool text = below(2) == 0;
      return below(2) == 0 ? named(some_set())
                           : Where{kind, some_set(), some_value(text), some_value(text)};
    }
    std::vector<Where> operands(kind == Where::Kind::none ? 1 : 1 + below(3));
    for (auto& operand : operands) operand = some_where(depth - 1);
    return combined(kind, operands);
  }

  void register_ids() {
    auto request = on_registry(Op::register_ids, some_set(), some_ids());
    request.value = some_value(below(2) == 0);
    const auto connection = below(3);
    request.ephemeral = connection != 0;
    std::int64_t added = 0;
    for (const auto& id : request.ids) {
      auto& sets = model_.sets_by_id[id];
      added += sets.contains(request.set) ? 0 : 1;
      sets[request.set].connection = connection;
      if (request.value) sets[request.set].value = request.value;
    }
    BOOST_TEST_REQUIRE(*master_.call(request, {"", 7, connection}).added == added);
  }

  void unregister_ids() {
    const auto request =
        on_registry(Op::unregister_ids, below(3) == 0 ? "" : some_set(), some_ids());
    std::int64_t removed = 0;
    for (const auto& id : request.ids) {
      const auto gone = [&](auto& set) { return request.set.empty() || set.first == request.set; };
      removed += std::erase_if(model_.sets_by_id[id], gone) != 0 ? 1 : 0;
    }
    BOOST_TEST_REQUIRE(*master_.call(request).removed == removed);
  }

  void query() {
    auto request = query_of(some_where(3));
    const auto expected = model_.query(*request.where);
    BOOST_TEST_REQUIRE(*master_.call(with(request, &Request::count, 1)).count ==
                       std::ssize(expected));
    request.limit = 10 + below(200);
    Names ids;
    do {
      const auto reply = master_.call(request);
      BOOST_TEST_REQUIRE(std::ssize(*reply.ids) <= *request.limit);
      ids.insert(ids.end(), reply.ids->begin(), reply.ids->end());
      request.page = reply.next.value_or("");
    } while (!request.page.empty());
    BOOST_TEST_REQUIRE(ids == expected);

    const auto everyone = model_.query(combined(Where::Kind::none, {named("nobody's")}));
    const auto items =
        *master_.call(with(on_queue(Op::list, ""), &Request::kind, "registries")).items;
    BOOST_TEST_REQUIRE((items.empty() ? 0 : *items[0].ids) == std::ssize(everyone));
  }

  std::mt19937_64 random_;
  Master master_;
  RegistryModel model_;
};

}  // namespace

BOOST_AUTO_TEST_CASE(registry_queries_agree_with_a_plain_model) {
  for_each_seed(3, [](std::uint64_t seed) {
    RegistryTrial trial{seed};
    for (int step = 0; step < 200; ++step) trial.step();
  });
}

BOOST_FIXTURE_TEST_SUITE(registries, Master)

BOOST_AUTO_TEST_CASE(a_large_query_runs_in_slices_and_a_narrow_one_skips_ahead) {
  call(on_registry(Op::register_ids, "All", numbered_ids(10'000)));
  call(on_registry(Op::register_ids, "Few", {"17", "9000"}));
  const auto others = combined(Where::Kind::none, {named("Few")});
  const auto slow = ask(with(query_of(others), &Request::count, 1));
  BOOST_TEST(ask(on_queue(Op::stats, "q"))->has_value());
  BOOST_TEST(!slow->has_value());
  settle();
  BOOST_TEST(*slow->value().count == 9998);

  disk.reads = 0;
  const auto both = combined(Where::Kind::all, {named("All"), named("Few")});
  BOOST_TEST(*call(query_of(both)).ids == (Names{"17", "9000"}));
  BOOST_TEST(disk.reads < 500U);
}

BOOST_AUTO_TEST_CASE(a_silent_nodes_ephemeral_ids_go_after_the_grace_and_leave_no_records) {
  call(with(on_registry(Op::register_ids, "Up", numbered_ids(2000)), &Request::ephemeral, true),
       {"", 1, 1});
  restart();
  pass(9000);
  BOOST_TEST(call(query_of(named("Up"))).ids->size() == 1000U);
  pass(3000);
  BOOST_TEST(call(query_of(named("Up"))).ids->empty());
  BOOST_TEST(disk.records.empty());
}

BOOST_AUTO_TEST_CASE(an_id_leaves_its_many_sets_with_a_few_reads_for_each) {
  for (const auto& set : numbered_ids(1000)) ask(on_registry(Op::register_ids, set, {"ann"}));
  settle();
  disk.reads = 0;
  BOOST_TEST(*call(on_registry(Op::unregister_ids, "", {"ann"})).removed == 1);
  BOOST_TEST(disk.reads < 10'000U);
  BOOST_TEST(disk.records.empty());
}

BOOST_AUTO_TEST_CASE(an_unregister_of_too_many_memberships_is_refused_whole) {
  const auto ids = numbered_ids(8334);
  for (const auto& set : numbered_ids(6)) call(on_registry(Op::register_ids, set, ids));
  disk.writes = 0;
  BOOST_TEST(outcome(call(on_registry(Op::unregister_ids, "", ids))) == "too_large");
  BOOST_TEST(disk.writes == 0U);
}

BOOST_AUTO_TEST_CASE(a_registry_is_deleted_only_by_force) {
  call(on_registry(Op::register_ids, "A", {"ann"}));
  BOOST_TEST(outcome(call(on_registry(Op::remove))) == "conflict");
  BOOST_TEST(outcome(call(with(on_registry(Op::remove), &Request::force, true))) == "ok");
  BOOST_TEST(disk.records.empty());
}

BOOST_AUTO_TEST_CASE(bad_registry_input_gets_its_code_and_changes_nothing) {
  auto deep = named("A");
  for (std::size_t level = 1; level < kMaxNesting; ++level)
    deep = combined(Where::Kind::none, {deep});
  BOOST_TEST(outcome(call(query_of(deep))) == "ok");
  BOOST_TEST(outcome(call(query_of(combined(Where::Kind::none, {deep})))) == "too_large");
  const auto wide = combined(Where::Kind::any, std::vector<Where>(1000, named("A")));
  BOOST_TEST(outcome(call(query_of(wide))) == "too_large");
  BOOST_TEST(outcome(call(query_of(combined(Where::Kind::all, {})))) == "bad_request");
  const Where mixed{Where::Kind::set, "A", Scalar{1.0, {}}, Scalar{{}, "z"}};
  BOOST_TEST(outcome(call(query_of(mixed))) == "bad_request");
  BOOST_TEST(outcome(call(on_registry(Op::register_ids, "A", {"ann", ""}))) == "bad_request");
  const auto pair = on_registry(Op::register_ids, "A", {"ann", "joe"});
  BOOST_TEST(outcome(call(with(pair, &Request::ephemeral, true))) == "bad_request");
  limits.registry_ids = 1;
  BOOST_TEST(outcome(call(pair)) == "full");
  BOOST_TEST(disk.writes == 0U);
}

BOOST_AUTO_TEST_CASE(a_damaged_member_is_reported_and_not_served) {
  call(with(on_registry(Op::register_ids, "A", {"ann"}), &Request::value, Scalar{{}, "rotten"}));
  disk.rot = "rotten";
  BOOST_TEST(call(query_of(named("A"))).error->message.find("page 7") != std::string::npos);
  BOOST_TEST(outcome(call(with(on_registry(Op::remove), &Request::force, true))) == "ok");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
