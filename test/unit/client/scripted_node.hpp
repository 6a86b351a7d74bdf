#pragma once

#include <boost/test/unit_test.hpp>
#include <deque>
#include <map>

#include "client/convert.hpp"
#include "client/detail/engine.hpp"
#include "client/wire/frames.hpp"
#include "client/wire/request_reader.hpp"

namespace blaster::client::detail {

// A clock that the test moves, and a network whose far end the test plays.
class ScriptedReactor : public Reactor {
 public:
  void post(std::function<void()> work) override { posted_.push_back(std::move(work)); }
  Instant now() const override { return now_; }

  std::unique_ptr<Timer> after(Millis delay, std::function<void()> work) override {
    auto alarm = std::make_unique<Alarm>();
    alarm->work = std::make_shared<std::function<void()>>(std::move(work));
    alarms_.emplace(now_ + delay, alarm->work);
    return alarm;
  }

  std::unique_ptr<Socket> dial(const Address& address, Socket::Events events) override {
    dialled.push_back(address.port);
    events_ = std::move(events);
    requests.clear();
    return std::make_unique<Wire>(*this);
  }

  void pass(Millis time = {}) {
    const auto until = now_ + time;
    for (;;) {
      while (!posted_.empty()) {
        const auto work = std::move(posted_.front());
        posted_.pop_front();
        work();
      }
      if (alarms_.empty() || alarms_.begin()->first > until) break;
      const auto alarm = alarms_.extract(alarms_.begin());
      now_ = std::max(now_, alarm.key());
      if (const auto work = alarm.mapped().lock()) (*work)();
    }
    now_ = until;
  }

  // As one message.
  void send(const auto&... records) {
    std::string message;
    (frames::append(message, records), ...);
    Socket::Events{events_}.received(message);
    pass();
  }

  void hang_up() { Socket::Events{events_}.closed("cut"); }

  Names dialled;                     // The ports.
  std::deque<Request> requests;      // Of the present connection.
  std::uint64_t bytes_received = 0;  // Only a test of a slow line moves this.

 private:
  struct Alarm : Timer {
    std::shared_ptr<std::function<void()>> work;
  };

  struct Wire : Socket {
    explicit Wire(ScriptedReactor& owner) : net{owner} {}
    std::uint64_t bytes_received() const override { return net.bytes_received; }
    void send(std::string_view frame) override {
      RequestReader reader;
      const auto fault = reader.read_frame(frame);
      BOOST_TEST_REQUIRE(!fault, fault.value_or(Error{}).message);
      net.requests.push_back(reader.request());
    }
    ScriptedReactor& net;
  };

  Instant now_;
  std::deque<std::function<void()>> posted_;
  std::multimap<Instant, std::weak_ptr<std::function<void()>>> alarms_;
  Socket::Events events_;
};

// An engine, with the test as its node.
class ScriptedNode {
 public:
  explicit ScriptedNode(Options options = {}) {
    auto reactor = std::make_unique<ScriptedReactor>();
    net = reactor.get();
    engine = Engine::start(std::move(options), std::move(reactor));
    net->pass();
  }

  ~ScriptedNode() {
    engine->close();
    net->pass(Millis{1000});
  }

  Request expect(Op op) const {
    net->pass();
    BOOST_TEST_REQUIRE(!net->requests.empty(), "no " << name_of(op) << " was sent");
    auto request = std::move(net->requests.front());
    net->requests.pop_front();
    BOOST_TEST_REQUIRE(name_of(request.op) == name_of(op));
    return request;
  }

  bool is_quiet() const {
    net->pass();
    return net->requests.empty();
  }

  void accept(const Request& request, Reply reply = {}) const {
    reply.id = request.id;
    net->send(reply);
  }

  void refuse(const Request& request, Code code) const { accept(request, refusal({code, "no"})); }
  void let_in() const { accept(expect(Op::hello)); }

  void reconnect(Millis later = Millis{2000}) const {
    net->hang_up();
    net->pass(later);
    let_in();
  }

  void call(auto call) {
    engine->submit(request_of(std::move(call)), WhenFull::refuse,
                   [this](const Reply& reply) { note(reply.error); });
    net->pass();
  }

  // Adds "ok", or the error's code, to `outcomes`.
  void note(const Fault& fault) {
    outcomes += (outcomes.empty() ? "" : " ");
    outcomes += fault ? name_of(fault->code) : "ok";
  }

  std::string outcomes;
  ScriptedReactor* net;
  std::shared_ptr<Engine> engine;
};

}  // namespace blaster::client::detail
