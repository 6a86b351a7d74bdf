#pragma once

#include <map>

#include "broker/routing/dispatcher.hpp"
#include "broker/routing/upstreams.hpp"

namespace blaster {

class Get;

// Takes commands to their masters and brings back the answers. Unlike a write, a command is never
// kept or sent again: when its upstream breaks, whoever asked is told so.
class Calls final : public Dispatcher {
 public:
  explicit Calls(NodeContext& node);
  ~Calls() override;

  void call(Command&& command, Responder respond) override;
  const std::vector<std::uint32_t>& partitions(std::string_view domain) const override;

  // `login` is the client or node that handed it in here, whose rights bound a `get`.
  void route(Call&& call, const std::string& login, Responder respond);
  // Over this very upstream.
  void send(Upstream& upstream, Call&& call, Responder respond);

  // A carrier is the link, or the group's MasterDomains, that has a call in hand.
  void answered(std::uint64_t id, const void* carrier, Reply&& reply);
  void carrier_lost(const void* carrier, const std::string& cause);
  void finished(std::uint64_t get);
  bool idle() const;

  // The domain in which this node keeps the writes that their masters refused.
  std::string undelivered_domain();

 private:
  struct Open {
    Responder respond;
    const void* carrier = nullptr;
    Link* link = nullptr;
    Instant deadline;
    bool harmless = false;  // Doing it twice changes nothing.
    bool waits = false;
  };

  void erase_everywhere(const Call& call, const Responder& respond);
  void give_up(std::uint64_t id, const std::string& cause);
  void sweep();

  NodeContext& node_;
  std::map<std::uint64_t, Open> open_;
  std::map<std::uint64_t, std::unique_ptr<Get>> gets_;
  std::uint64_t last_id_ = 0;
  Timer sweep_timer_;
};

}  // namespace blaster
