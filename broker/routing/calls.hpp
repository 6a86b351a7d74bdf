#pragma once

#include <absl/functional/function_ref.h>

#include <map>

#include "broker/routing/upstreams.hpp"

namespace blaster {

// Serves `get` and Op::read_log, which a node may answer from its caches.
class ReadService {
 public:
  virtual ~ReadService() = default;
  virtual void serve(Call&& call, const std::string& login, Responder respond) = 0;
  virtual void carrier_lost(const void* carrier, const std::string& cause) = 0;
  virtual bool idle() const = 0;
};

// Takes commands to their masters and brings back the answers. Unlike a write, a command is never
// kept or sent again: when its upstream breaks, whoever asked is told so.
class Calls {
 public:
  Calls(RoutingContext& node, ReadService& reads) : node_{node}, reads_{reads} {}

  // Always answers, perhaps before returning: with the master's reply, `unavailable` at once if
  // there is no upstream to it, or `timeout` if the upstream breaks or stays silent for some
  // seconds beyond the request's `wait`; a line that is busy is not silent. Commands to one master
  // arrive in the order sent. When a Responder is abandoned while its command waits, the master's
  // is too, within a second or so.
  void call(Command&& command, Responder respond);
  const std::vector<std::uint32_t>& partitions(std::string_view domain) const;

  // `login` is the client or node that handed it in here, whose rights bound a `get`.
  void route(Call&& call, const std::string& login, Responder respond);
  // Over this very upstream.
  void send(Upstream& upstream, Call&& call, Responder respond);

  // A carrier is the link, or the group's MasterDomains, that has a call in hand.
  void answered(std::uint64_t id, const void* carrier, Reply&& reply);
  void carrier_lost(const void* carrier, const std::string& cause);

  // While such a call waits, its master takes the caller's node to be alive. So the lower end of
  // each link on its way keeps beating, and the upper end gives it up when the beats stop.
  static bool vouches(const Request& request) {
    const bool holds =
        request.op == Op::keep_values || (request.op == Op::work_notice && request.seq != 0);
    return holds && request.wait.value_or(0) > 0;
  }
  // Ends the node's own long polls over this link, so that they are made again.
  void end_polls(const Link& link);
  bool is_remote(const DomainId& master) const {
    return node_.upstreams->to(master.name, master.partition).master_domains() == nullptr;
  }

  bool idle() const {
    return reads_.idle() && std::ranges::all_of(open_, [](auto& one) { return one.second.waits; });
  }

  // The domain in which this node keeps the writes that their masters refused.
  std::string undelivered_domain() {
    return node_.upstreams->to("").fixed() ? "" : node_domain(node_.self());
  }

 private:
  struct Open {
    Responder respond;
    const void* carrier = nullptr;
    Link* link = nullptr;
    Instant deadline;
    bool harmless = false;  // Doing it twice changes nothing.
    bool waits = false;
    bool polls = false;
    bool vouches = false;
    std::string below;  // The node that it came from, if any.
  };

  void dispatch(auto& command, const std::string& login, Responder respond);
  void call_every_master(const Call& call, const Responder& respond);
  void give_up(std::uint64_t id, const std::string& cause);
  void give_up_if(absl::FunctionRef<bool(const Open&)> lost, const std::string& cause);
  void sweep();
  bool is_overdue(const Open& open) const;

  RoutingContext& node_;
  ReadService& reads_;
  std::map<std::uint64_t, Open> open_;

  std::uint64_t last_id_ = 0;
  Timer sweep_timer_{node_.loop, [this] { sweep(); }};
};

}  // namespace blaster
