// However traffic is cut into blocks, its events, its replies and the state that survives a restart
// are the same.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

// Writes of every kind, some of them bad, repeated or past a limit, in runs that could share a
// block.
class MixedWrites {
 public:
  explicit MixedWrites(std::uint64_t seed) : random_{seed} {}

  std::vector<Request> make(const std::string& domain) {
    std::vector<Request> requests;
    Request form;
    for (int number = 0; number < 300; ++number) {
      if (number == 0 || one_in(25)) form = next_form(domain);
      auto& request = requests.emplace_back(form);
      if (!form.id.empty()) request.id = std::to_string(number + 1);
      fill(request, number);
    }
    return requests;
  }

 private:
  bool one_in(std::uint64_t count) { return random_() % count == 0; }
  std::string some(const std::string& name, std::uint64_t count) {
    return name + std::to_string(random_() % count);
  }

  Request next_form(const std::string& domain) {
    Request form;
    form.op = one_in(8) ? Op::enqueue : Op::publish;
    form.domain = domain;
    if (!one_in(3)) form.id = "0";
    if (form.op == Op::enqueue) return form;
    form.persistent = one_in(2);
    form.retain = !one_in(6);
    if (one_in(6))
      form.options = {
          .readonly = one_in(8), .if_changed = one_in(3), .keep_key = true, .rising_time = true};
    return form;
  }

  void fill(Request& request, int number) {
    (request.op == Op::enqueue ? request.queue : request.topic) = some("t/", one_in(2) ? 3 : 30);
    request.data = one_in(10) ? "same" : R"({"n":")" + std::to_string(number) + "\\\n\"}";
    if (one_in(15)) *request.data += std::string(random_() % 3'000, one_in(2) ? '"' : '\xff');
    if (one_in(3)) request.headers = {{"trace", some("", 1'000)}};
    if (one_in(4)) request.priority = random_() % 11;
    if (one_in(4)) request.dedupe = some("key", 40);
    if (one_in(8)) request.ttl = one_in(2) ? 30'000 : 900'000;
    if (request.op == Op::publish && one_in(10)) request.meta = some("<team", 2) + "/>";
    if (one_in(60)) request.topic += '#';
  }

  std::mt19937_64 random_;
};

// Without what depends on the moment: times, and the names that are made from them or from chance.
std::string timeless(Event event) {
  event.time = 0;
  event.mid.clear();
  return as_json(event);
}

std::string timeless(Reply reply) {
  if (reply.messages) {
    for (auto& message : *reply.messages) message.time = 0, message.mid.clear();
  }
  reply.time.reset();
  reply.oldest.reset();
  return as_json(reply);
}

// All that clients can see of one run.
class Observation : Chain {
 public:
  Observation(std::uint64_t seed, std::uint64_t block_size)
      : Chain{"limits/topics=26\nlimits/messageBytes=2KiB\nqueue/history/maxEntries=3\n"
              "log/maxMessages=1000\n"},
        domain_{seed % 3 == 2 ? "RADAR" : "NEWS"} {
    std::vector<SimClient*> fans;
    for (auto* node : {&heron, &frodo}) {
      for (const auto* terms : {R"("topic":"t/1")", R"("topic":"#")", R"("xpath":"//team0")"}) {
        // Whether a write is shown as a dirty read depends on the moment.
        if (node == &frodo && domain_ == "RADAR") continue;
        fans.push_back(&node->connect());
        fans.back()->subscribe(domain_, "", terms);
      }
    }
    write(seed, block_size);
    for (auto* fan : fans) note_events(*fan);
    note_state();
    heron.restart();
    cluster.run_for(40s);
    note_state();
  }

  Names lines;
  std::size_t longest_run = 0;

 private:
  void write(std::uint64_t seed, std::uint64_t block_size) {
    auto& writer = (seed % 3 == 0 ? heron : bilbo).connect("joe");
    std::mt19937_64 cuts{block_size};
    writer.ends_block = [&] { return cuts() % block_size == 0; };
    writer.escapes = block_size % 2 == 0;
    for (auto& request : MixedWrites{seed}.make(domain_)) {
      // How lanes pass each other on a link depends on the moment.
      if (seed % 3 != 0) request.priority.reset();
      writer.tell(std::move(request));
    }
    cluster.settle();
    for (const auto& [id, reply] : writer.replies) lines.push_back(timeless(reply));
    for (const auto& error : writer.errors) lines.push_back(error.message);
    std::sort(lines.begin(), lines.end());
    writer.ends_block = {};
  }

  void note_events(SimClient& fan) {
    for (const auto& event : fan.events) lines.push_back(timeless(event));
    longest_run = std::max(longest_run, fan.longest_run);
  }

  void note_state() {
    auto& reader = heron.connect();
    const auto domain = R"("domain":")" + domain_ + '"';
    const auto values = reader.call("get", domain + R"(,"history":9)");
    lines.push_back(timeless(values));
    lines.push_back(timeless(reader.call("get", domain + R"(,"xpath":"//team1")")));
    for (const auto* queue : {"t/0", "t/1", "t/2"}) {
      lines.push_back(timeless(reader.call("peek", domain + R"(,"queue":")" + queue + '"')));
    }
    reader.subscribe(domain_, "", R"("initial":false,"since":3600000)");
    cluster.settle();
    for (const auto& event : reader.events) {
      if (event.kind == Event::Kind::message) lines.push_back(timeless(event));
    }
  }

  std::string domain_;
};

}  // namespace

BOOST_AUTO_TEST_CASE(nothing_depends_on_how_traffic_is_cut_into_blocks) {
  std::size_t trials = 0;
  std::size_t lines = 0;
  std::size_t with_runs = 0;
  for_each_seed(30, [&](std::uint64_t seed) {
    ++trials;
    const Observation one_by_one{seed, 1};
    lines += one_by_one.lines.size();
    for (const std::uint64_t block_size : {4, 1'000'001}) {
      const Observation in_blocks{seed, block_size};
      with_runs += in_blocks.longest_run > 1 ? 1 : 0;
      BOOST_TEST_REQUIRE(in_blocks.lines == one_by_one.lines, boost::test_tools::per_element());
    }
  });
  BOOST_TEST(lines > 200 * trials);
  BOOST_TEST(with_runs > trials);
}

}  // namespace blaster::test
