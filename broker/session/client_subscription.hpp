#pragma once

#include <map>
#include <set>

#include "broker/session/common/ports.hpp"
#include "broker/session/consumable_topics.hpp"
#include "broker/session/groups/group_client.hpp"
#include "broker/subscribe/subscription.hpp"

namespace blaster {

class Requests;

// A client's `subscribe`. A member of a group reads no log itself: its GroupClient is sent a share.
class ClientSubscription final : public Subscription, GroupClient::Sink {
 public:
  struct Owner {
    ClientSink* client;
    SendScheduler& scheduler;
    const Caller* caller;
    Requests& requests;
    std::function<void(const std::string& sub)> ended;  // Must not destroy it at once.
  };

  static Result<Options> options_of(const SubscribeContext& node, const Request& request,
                                    const Caller& caller);
  // `respond` gets the answer to the request.
  ClientSubscription(SubscribeContext& node, const Owner& owner, Options options,
                     const Request& request, Responder respond);

  void place() override;
  // At the client's wish: it is told nothing more.
  void close();
  // Its connection has gone, and it is destroyed later. Until then it begins nothing.
  void abandon();
  bool is_member() const { return group_ != nullptr; }
  std::weak_ptr<const void> watch() const { return lifetime_.watch(); }
  void acknowledge(const Request& request, Responder respond);
  // The command that deletes its durable position or group; empty if it has none.
  std::optional<Command> begin_drop();

 private:
  void open_durable();
  void ask_for_position(const std::string& log);
  void durable_opened(const std::string& asked_log, const Reply& reply);
  void take_position(const Reply& reply);
  bool awaits_positions() const;
  Command durable_command(Op op) const;
  void ask_whether_consumable();
  void confirm() {
    if (const auto respond = std::exchange(respond_, std::nullopt)) (*respond)({});
  }

  void on_placed() override;
  void on_opened(LogReader& reader) override;
  bool may_start(LogReader& reader) override;
  void on_entries(LogReader& reader, const Slice& entries, bool initial) override;
  void on_requests(LogReader& /*reader*/, const Slice& requests) override {
    group_requests(requests);
  }
  void on_gap(LogReader& reader, const Gap& gap) override;
  void on_progress(LogReader& reader) override;
  void on_log_gone(const std::string& log, const std::optional<std::string>& domain,
                   Seq position) override;
  void on_ended(const Error& error) override;
  void on_behind(bool behind) override { owner_.client->note_behind(name_, behind); }
  bool show_dirty(const Slice& writes, bool new_run) override;
  void dirty_decided(const WriteId& /*through*/) override {}
  void dirty_refuted(DirtyView& view, const DirtyView::Shown& shown) override;

  bool takes_requests() const override;
  void group_placed() override { confirm(); }
  void group_entries(const std::string& log, const Slice& entries) override {
    send(log, entries, false);
  }
  void group_requests(const Slice& requests) override;
  void group_gap(const std::string& log, const Gap& gap) override;
  void group_ended(const Error& error) override;

  void send(const std::string& log, const Slice& entries, bool initial);
  void send_gap(const std::string& domain, const std::string& log, const Gap& gap);
  void correct(DirtyView& view, const DirtyView::Shown& shown, Reply&& values);
  void report_skipped();
  void notify(Event::Kind kind, Event event);

  const Owner& owner_;
  std::string name_;
  bool progress_;
  bool closed_ = false;
  bool dropping_ = false;
  std::optional<Responder> respond_;  // Until it has been answered.

  // Only a durable subscription has these.
  struct Durable {
    // A log is read only once its master has given the position in it.
    struct Log {
      bool known = false;
      bool asking = false;
      bool failed = false;  // At least once.
      bool absent = false;  // Its master had no position.
      Seq gap = 0;          // Still to be announced.
    };
    std::string name;
    std::vector<Position> after;  // In logs that are not known yet.
    bool initial = false;
    std::string past;  // Empty unless the domain is split; see split_durables.
    std::map<std::string, Log> logs;
    bool asked = false;
    bool opened = false;
    bool placed = false;
  };
  std::unique_ptr<Durable> durable_;
  std::unique_ptr<GroupClient> group_;
  std::unique_ptr<ConsumableTopics> consumable_;  // If it takes a share of such topics.

  std::set<std::string> skipped_;  // Logs whose last entries were seen dirty, with no position.
  Timer timer_;                    // Asks for durable positions, or else reports what was skipped.
  Lifetime lifetime_;
};

}  // namespace blaster
