#pragma once

#include <list>
#include <map>

#include "broker/domain/topics/ephemerals.hpp"
#include "broker/routing/calls.hpp"

namespace blaster {

// The sessions at this node that have published ephemeral values. It tells their masters which of
// them are still there, and keeps each one's last values, for a master that has lost them.
//
// An end is reported at once. Every round reports all that are alive, so a lost report does no
// lasting harm. While nothing changes, one report is left waiting at a remote master instead.
class Presence {
  struct Holder {
    Caller caller;
    std::map<std::string, std::uint64_t> owners;  // Its number in each domain.
  };

 public:
  // The values of a connection, or of its session if it has one. They are erased when this goes.
  class Hold {
   public:
    Hold(Presence& presence, const Caller& caller);
    ~Hold() { presence_.end(holder_); }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    // Makes the session the owner of one ephemeral publish.
    Fault own(Slice& write);
    // The topic's value is not to be put back.
    void forget(const std::string& domain, std::string_view topic);
    // Another connection of the session has taken it over.
    void renew(const Caller& caller) { holder_->caller = caller; }

   private:
    Presence& presence_;
    std::list<Holder>::iterator holder_;
  };

  explicit Presence(RoutingContext& node) : node_{node} {}

  std::shared_ptr<Hold> hold(const Caller& caller) { return std::make_shared<Hold>(*this, caller); }

 private:
  struct ValueOwner {
    const Holder* holder = nullptr;
    EnvelopePtr envelope;  // Of its last write, for the next to share.
    std::map<std::string, Slice, std::less<>> values;
    std::size_t bytes = 0;
  };
  struct Master {
    std::map<std::uint64_t, ValueOwner> owners;
    std::vector<std::uint64_t> ended;  // Not yet reported.
    bool asked = false;                // The master has been, and may have answered.
    Seq generation = 0;                // Under which it has all the values.
    bool steady = false;               // It has answered a report, and no owner has ended since.
    std::optional<Lifetime> poll;      // While a report waits there.
    // While they are being put back: the last that has been sent.
    std::optional<std::pair<std::uint64_t, std::string>> restored;
  };

  ValueOwner& owner_in(const std::string& domain, Holder& holder);
  Fault remember(ValueOwner& owner, const Slice& write);
  void forget(ValueOwner& owner, std::string_view topic);
  void forget_replaced(Master& master, const Reply& reply);
  void end(std::list<Holder>::iterator holder);
  void report_ends();
  void report_round();
  void report_alive(const std::string& domain, Master& master);
  bool may_poll(const std::string& domain, const Master& master) const;
  void poll(const std::string& domain, Master& master);
  Command command_of(const std::string& domain, const PresenceReport& report) const;
  void restore_some(const std::string& domain, Master& master);
  void report(const std::string& domain, const PresenceReport& report,
              std::function<void(Master&, const Reply&)> done = {});

  RoutingContext& node_;
  std::list<Holder> holders_;
  std::map<std::string, Master> masters_;  // By domain.
  std::uint64_t last_owner_ = 0;
  std::uint64_t last_serial_ = 0;
  std::size_t bytes_ = 0;
  std::vector<std::function<void()>> answers_;
  Timer answers_timer_{node_.loop, [this] {
                         for (const auto& act : std::exchange(answers_, {})) act();
                       }};
  Timer ends_timer_{node_.loop, [this] { report_ends(); }};
  Timer round_timer_{node_.loop, [this] { report_round(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
