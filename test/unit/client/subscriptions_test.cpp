#include "client/detail/stream.hpp"
#include "test/unit/client/scripted_node.hpp"

namespace blaster::client::detail {
namespace {

using namespace std::chrono_literals;
using Kind = Event::Kind;

// A subscription that is in place.
class Subscribed : public ScriptedNode {
 public:
  explicit Subscribed(const Subscribe& call = {}, const Options& options = {})
      : ScriptedNode{options} {
    let_in();
    Stream::open(engine, request_of(call), [&](Stream::Opened opened) { stream = *opened; });
    take_subscribe();
  }

  Request take_subscribe() {
    auto request = expect(Op::subscribe);
    sub_ = request.sub;
    accept(request);
    return request;
  }

  Request resume() {
    reconnect();
    return take_subscribe();
  }

  void emit(Event event) {
    event.sub = sub_;
    if (!event.dirty && event.log.empty()) event.log = "L";
    net->send(event);
  }

  // The payloads that the application gets, with the kind of any other event.
  std::string taken() {
    std::string text;
    for (;;) {
      Event event;
      const auto came = stream->mailbox().take(event, 0ms, {});
      if (!came) return text + std::string{name_of(came.error().code)};
      if (!*came) return text;
      if (event.kind == Kind::gap) text += "gap";
      if (event.kind == Kind::correct) text += "correct:";
      text += event.data + ' ';
    }
  }

  std::shared_ptr<Stream> stream;

 private:
  std::string sub_;
};

std::string after_of(const Request& request) {
  std::string text;
  for (const auto& position : request.after) text += position.log + std::to_string(position.seq);
  return text;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(subscriptions)

BOOST_AUTO_TEST_CASE(it_resumes_after_the_last_position_of_each_log) {
  Subscribed node;
  node.emit({.data = "a", .seq = 4});
  node.emit({.kind = Kind::progress, .log = "M", .seq = 9});
  const auto resumed = node.resume();
  BOOST_TEST(after_of(resumed) == "L4M9");
  BOOST_TEST(resumed.since.value_or(0) >= 2000);
  node.emit({.data = "a", .seq = 4});
  node.emit({.data = "b", .seq = 5});
  BOOST_TEST(node.taken() == "a b ");
}

BOOST_AUTO_TEST_CASE(a_position_is_resumed_with_the_time_of_its_own_event) {
  Subscribed node{{.after = {{"K", 1, 5}}}};
  node.emit({.seq = 2, .time = 7});
  node.emit({.log = "M", .seq = 1, .time = 8});
  node.emit({.kind = Kind::progress, .log = "M", .seq = 2});
  const auto after = node.resume().after;
  BOOST_TEST((after.at(0).time == 5 && after.at(1).time == 7 && !after.at(2).time));
}

BOOST_AUTO_TEST_CASE(a_cut_amid_the_initial_values_repeats_and_skips_none) {
  Subscribed node;
  node.emit({.data = "a", .seq = 2, .initial = true});
  BOOST_TEST(after_of(node.resume()) == "");
  node.emit({.data = "a", .seq = 2, .initial = true});
  node.emit({.data = "b", .seq = 7, .initial = true});
  BOOST_TEST(node.taken() == "a b ");
}

BOOST_AUTO_TEST_CASE(a_resume_that_starts_too_early_repeats_no_initial_value) {
  Subscribed node;
  node.emit({.data = "a", .seq = 2, .initial = true});
  node.resume();
  node.emit({.data = "a", .seq = 2});
  node.emit({.data = "b", .seq = 3});
  BOOST_TEST(node.taken() == "a b ");
}

BOOST_AUTO_TEST_CASE(after_a_reset_current_values_come_again_and_the_old_log_is_forgotten) {
  Subscribed node{{.after = {{"Unknown", 3}}}};
  node.emit({.data = "a", .seq = 2, .initial = true});
  node.emit({.kind = Kind::gap, .log = "Unknown", .reset = true});
  node.emit({.kind = Kind::gap, .seq = 1, .reset = true});
  node.emit({.data = "a", .seq = 2, .initial = true});
  node.emit({.kind = Kind::progress, .seq = 2});
  BOOST_TEST(node.taken() == "a gap gap a ");
  BOOST_TEST(after_of(node.resume()) == "L2");
}

BOOST_AUTO_TEST_CASE(a_dirty_read_is_not_repeated_yet_the_last_value_is_the_masters) {
  Subscribed node;
  node.emit({.topic = "u", .data = "x", .mid = "0", .dirty = true});
  node.emit({.topic = "u", .data = "y", .mid = "3", .dirty = true});
  node.emit({.topic = "t", .data = "mine", .mid = "1", .dirty = true});
  node.resume();
  node.emit({.topic = "u", .data = "x", .seq = 1, .mid = "0"});
  node.emit({.topic = "t", .data = "theirs", .seq = 2, .mid = "2"});
  node.emit({.topic = "t", .data = "mine", .seq = 3, .mid = "1"});
  node.emit({.topic = "u", .data = "y", .seq = 4, .mid = "3"});
  BOOST_TEST(node.taken() == "x y mine theirs correct:mine ");
}

BOOST_AUTO_TEST_CASE(a_repeat_corrects_whatever_another_publisher_put_in_between) {
  Subscribed node;
  const auto emit_from = [&](const std::string& entry, Event event) {
    event.route = {entry};
    node.emit(std::move(event));
  };
  emit_from("frodo", {.topic = "t", .data = "a", .mid = "1", .dirty = true});
  emit_from("frodo", {.topic = "u", .data = "b", .mid = "2", .dirty = true});
  node.resume();
  emit_from("heron", {.topic = "t", .data = "no-mid", .seq = 1});
  emit_from("bilbo", {.topic = "u", .data = "never-echoed", .mid = "3", .dirty = true});
  emit_from("frodo", {.topic = "t", .data = "a", .seq = 3, .mid = "1"});
  emit_from("frodo", {.topic = "u", .data = "b", .seq = 4, .mid = "2"});
  BOOST_TEST(node.taken() == "a b no-mid never-echoed correct:a correct:b ");
}

BOOST_AUTO_TEST_CASE(a_correction_from_further_on_in_the_log_skips_nothing) {
  Subscribed node;
  node.emit({.data = "a", .seq = 1});
  node.emit({.kind = Kind::correct, .data = "z", .seq = 9});
  node.emit({.data = "b", .seq = 2});
  BOOST_TEST(node.taken() == "a correct:z b ");
  BOOST_TEST(after_of(node.resume()) == "L2");
}

BOOST_AUTO_TEST_CASE(a_full_buffer_pauses_the_subscription_and_not_the_connection) {
  Subscribed node{{}, {.subscription_bytes = 1500}};
  for (const Seq seq : {1, 2, 3}) {
    node.emit({.data = std::to_string(seq), .meta = std::string(1000, 'm'), .seq = seq});
  }
  node.expect(Op::unsubscribe);
  node.call(Ping{});
  node.accept(node.expect(Op::ping));
  BOOST_TEST(node.outcomes == "ok");
  BOOST_TEST(node.is_quiet());
  BOOST_TEST(node.taken() == "1 2 ");
  BOOST_TEST(after_of(node.take_subscribe()) == "L2");
}

BOOST_AUTO_TEST_CASE(closing_waits_for_acks_even_across_a_reconnect) {
  Subscribed node{{.domain = "", .durable = "d"}};
  node.stream->ack({.log = "L", .seq = 8, .initial = true});
  node.stream->ack({.log = "L", .seq = 5});
  bool closed = false;
  node.stream->close(false, [&](const Fault& fault) { closed = !fault; });
  node.expect(Op::ack);
  node.resume();
  const auto ack = node.expect(Op::ack);
  BOOST_TEST(ack.seq == 5U);
  BOOST_TEST(!closed);
  node.accept(ack);
  BOOST_TEST(closed);
}

BOOST_AUTO_TEST_CASE(an_ack_from_a_history_that_is_lost_does_not_fail_the_close) {
  Subscribed node{{.domain = "", .durable = "d"}};
  node.stream->ack({.log = "L", .seq = 5});
  node.stream->close(false, [&](const Fault& fault) { node.note(fault); });
  node.refuse(node.expect(Op::ack), Code::bad_request);
  node.net->pass(1s);
  BOOST_TEST(node.outcomes == "ok");
}

BOOST_AUTO_TEST_CASE(acknowledging_a_gap_or_a_correction_moves_no_position) {
  Subscribed node{{.domain = "", .durable = "d"}};
  node.stream->ack({.kind = Kind::gap, .log = "L", .seq = 8});
  node.stream->ack({.kind = Kind::correct, .log = "L", .seq = 9});
  BOOST_TEST(node.is_quiet());
  node.stream->ack({.kind = Kind::erased, .log = "L", .seq = 5});
  BOOST_TEST(node.expect(Op::ack).seq == 5U);
}

BOOST_AUTO_TEST_CASE(an_ended_subscription_gives_its_events_and_then_the_reason) {
  Subscribed node;
  node.emit({.data = "a", .seq = 1});
  node.emit({.kind = Kind::error, .error = Error{Code::forbidden, "no"}});
  BOOST_TEST(node.taken() == "a forbidden");
  node.reconnect();
  BOOST_TEST(node.is_quiet());
}

BOOST_AUTO_TEST_CASE(events_that_share_a_message_go_each_to_its_own_subscription) {
  Subscribed node;
  const auto event = [](const char* sub, const char* data, Seq seq) {
    return Event{.sub = sub, .data = data, .log = "L", .seq = seq};
  };
  const auto sub = node.resume().sub;
  const Event end{.kind = Kind::error, .sub = sub, .error = Error{Code::forbidden, "no"}};
  const auto* own = sub.c_str();
  node.net->send(event(own, "a", 1), event("other", "x", 2), event(own, "b", 3), event(own, "b", 3),
                 event(own, "c", 4), end, event(own, "late", 5));
  BOOST_TEST(node.taken() == "a b c forbidden");
}

BOOST_AUTO_TEST_CASE(a_publish_does_not_overtake_a_subscribe_that_was_made_before_it) {
  ScriptedNode node;
  node.let_in();
  node.engine->submit(request_of(Ping{}), WhenFull::refuse, [](const Reply&) {});
  Stream::open(node.engine, request_of(Subscribe{}), [](const Stream::Opened&) {});
  node.call(Publish{.topic = "t"});
  for (const auto op : {Op::ping, Op::subscribe, Op::publish}) node.expect(op);
  BOOST_TEST(node.is_quiet());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::client::detail
