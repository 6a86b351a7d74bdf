#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/call.hpp"
#include "broker/gateway/xmlblaster/checkpointer.hpp"
#include "broker/gateway/xmlblaster/connect_qos.hpp"
#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// The lease on a message from a user's inbox, shared by the sessions that are to get it. When the
// last lets go, the message is done if any of them has dealt with it, and else returns there.
class InboxLease {
 public:
  explicit InboxLease(std::function<void(bool handled)> release) : release_{std::move(release)} {}
  ~InboxLease() { release_(handled_); }
  InboxLease(const InboxLease&) = delete;
  InboxLease& operator=(const InboxLease&) = delete;

  void set_handled() { handled_ = true; }

 private:
  std::function<void(bool)> release_;
  bool handled_ = false;
};

// A message on its way to one session.
struct Update {
  Slice message;
  std::shared_ptr<const std::string> subscription;  // Its id; null for point-to-point.
  bool initial = false;
  bool oneway = false;
  bool after_gap = false;
  std::shared_ptr<InboxLease> lease;
};

// What xmlBlaster calls a session's callback queue: the updates that its client has yet to
// acknowledge, most urgent first. It is a window on the logs and never overflows: when it is full,
// subscriptions wait at their position. One `update` frame is in flight at a time, as clients
// handle frames in parallel.
//
// It may be called from inside the core's work.
class DeliveryQueue {
 public:
  // `on_drained` is called whenever full() may have turned false.
  DeliveryQueue(SocketContext& context, Checkpointer& checkpointer, const SessionName& name,
                const SessionOptions& options, std::function<void()> on_drained)
      : context_{context},
        checkpointer_{checkpointer},
        name_{name},
        options_{options},
        on_drained_{std::move(on_drained)} {}
  ~DeliveryQueue() { context_.queued_bytes -= all_.bytes; }

  // With null, updates wait. What was in flight is the first to go to the next peer.
  void attach(CallbackChannel* peer);
  void push(Update update);
  void pump();  // Sends what can be sent.
  bool full() const { return exceeds(all_); }
  // Point-to-point messages cannot wait in a log, so a busy subscription leaves them their room.
  bool full_of_ptp_messages() const { return exceeds(ptp_messages_); }
  bool empty() const { return all_.entries == 0; }
  std::size_t bytes() const { return all_.bytes; }

  // Takes the client's answer to an update. False if it has failed more often than it allowed.
  [[nodiscard]] bool take_answer(const Frame& frame);

  void checkpoint();
  void revive(const StoredRecord& record);
  // Empties the queue for good. Updates become dead messages unless the client chose to leave;
  // point-to-point messages always do, unless they can return to the inbox.
  void abandon(bool chosen, const std::string& reason);

 private:
  struct Entry {
    Update update;
    std::uint64_t number = 0;  // In order of arrival.
    std::size_t bytes = 0;
  };
  struct Load {
    std::size_t entries = 0;
    std::size_t bytes = 0;

    void add(std::size_t size) { *this = {entries + 1, bytes + size}; }
    void remove(std::size_t size) { *this = {entries - 1, bytes - size}; }
  };
  using Rank = std::pair<std::int32_t, std::uint64_t>;  // The lowest goes first.

  void insert(Update update, std::uint64_t number);
  bool exceeds(const Load& load) const;
  bool can_send() const {
    return peer_ != nullptr && !held_ && in_flight_.empty() && !pause_.armed() &&
           !peer_->congested();
  }
  bool is_oneway(const Entry& entry) const {
    return entry.update.oneway || options_.callback->oneway;
  }
  bool is_deliverable(const Entry& entry);
  void fill_frame();
  void send_frame();
  void release(Entry& entry);

  void release_frame() {
    for (auto& entry : in_flight_) release(entry);
    in_flight_.clear();
  }

  void recall_frame();
  void store(Entry& entry);

  SocketContext& context_;
  Checkpointer& checkpointer_;
  const SessionName& name_;
  const SessionOptions& options_;
  std::function<void()> on_drained_;

  std::map<Rank, Entry> waiting_;
  std::vector<Entry> in_flight_;
  Load all_;
  Load ptp_messages_;
  std::uint64_t last_number_ = 0;
  std::uint64_t checkpointed_ = 0;  // Entries up to this number are stored, if they need to be.

  CallbackChannel* peer_ = nullptr;
  bool held_ = false;
  std::uint64_t frames_ = 0;  // The id of the last frame sent.
  std::int64_t failures_ = 0;
  Timer pause_{context_.loop, [this] { pump(); }};  // While armed, nothing is sent.
};

}  // namespace blaster::xmlblaster
