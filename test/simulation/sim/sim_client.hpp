#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "broker/session/common/ports.hpp"
#include "test/support/words.hpp"

namespace blaster::test {

class SimCluster;
class SimNode;

// A connection to a simulated node. Requests are an op and the rest of their JSON:
//
//   client.call("publish", R"("domain":"NEWS","topic":"score","data":"3:0")");
class SimClient final : ClientSink {
 public:
  using Id = std::uint64_t;

  SimClient(SimCluster& cluster, SimNode& node, Login login);

  // Runs the cluster until the answer comes. If none does, the error says so.
  Reply call(std::string_view op, std::string_view fields = {});
  Reply call(Request request) { return wait_for(send(std::move(request))); }
  Reply wait_for(Id id);
  // Without waiting. The answer goes into `replies`, unless `done` takes it.
  Id send(std::string_view op, std::string_view fields,
          std::function<void(const Reply&)> done = {});
  Id send(Request request, std::function<void(const Reply&)> done = {});
  // Without an id: only a refusal is answered, into `errors`.
  void tell(std::string_view op, std::string_view fields);
  void tell(Request request);

  Reply publish(const std::string& domain, const std::string& topic, const std::string& data);
  // The subscription is called "s" unless `more` names it.
  Reply subscribe(const std::string& domain, const std::string& topic = {},
                  std::string_view more = {});
  Names get(const std::string& domain, const std::string& topic = {});

  // Takes the events so far, each in a word: a message's data, else its op and what tells it apart
  // ("gap", "erased:score", "correct:3:0").
  Names take();

  // While stalled, it reads nothing, and the node sees it as congested.
  void stall(bool stalled);
  void close();
  // Its node is going: it hears no more, and then loses its session.
  void mute() { closed_ = true; }
  void drop() { session_.reset(); }
  bool open() const { return !closed_; }
  bool paused() const { return paused_; }

  std::vector<Event> events;
  std::function<void(const Event&)> on_event;  // Takes them instead, outside the node's turn.
  std::map<Id, Reply> replies;
  std::vector<Error> errors;
  Fault dismissed;
  std::function<bool()> ends_block;  // After each write. Without it, all that is read makes one.
  bool escapes = true;               // Its text payloads arrive as the bodies of JSON strings.
  std::size_t longest_run = 0;       // Of the messages that were delivered together.

 private:
  void reply(const Reply& reply) override;
  void deliver(const Delivery& delivery) override;
  void notify(const Event& event) override;
  bool takes_requests() const override { return true; }
  bool congested() const override { return stalled_; }
  void pause(bool paused) override;
  void dismiss(const Error& reason) override;
  void read_requests();
  void hand_in(Request& request);

  SimCluster& cluster_;
  SimNode& node_;
  std::unique_ptr<RequestSink> session_;
  std::deque<Request> unread_;
  std::map<Id, std::function<void(const Reply&)>> callbacks_;
  Id last_id_ = 0;
  bool reading_ = false;
  bool stalled_ = false;
  bool paused_ = false;
  bool closed_ = false;
};

// Throws if the JSON is no valid request.
Request parse_request(std::string_view op, std::string_view fields);
Request publish_request(const std::string& domain, const std::string& topic,
                        const std::string& data);

}  // namespace blaster::test
