#pragma once

#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/call.hpp"
#include "broker/gateway/xmlblaster/connect_qos.hpp"
#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// The label of a subscription's updates in the session's queue.
std::string label_for(std::string_view subscription_id, bool oneway);
// The elements of an update's qos that concern one receiver.
void append_own_qos(std::string& out, const Pending& update, std::size_t index, std::size_t size);

// Sends a session's queue as `update` frames, and takes the answers. One frame is in flight at a
// time, as clients handle frames in parallel.
//
// It may be called from inside the core's work.
class Callback {
 public:
  Callback(SocketContext& context, Session& core, const SessionName& name,
           const SessionOptions& options)
      : context_{context}, core_{core}, name_{name}, options_{options} {}

  // With null, updates wait. What was in flight is the first to go to the next peer.
  void attach(CallbackChannel* peer);
  void queued();                          // More waits.
  void pump();                            // Sends what can be sent.
  bool active() const { return !held_; }  // `dispatcherActive`.
  void set_active(bool active);

  // Takes the client's answer to an update. False if it has failed more often than it allowed.
  [[nodiscard]] bool take_answer(const Frame& frame);
  // A right may have been withdrawn, or the message's time have run out, while it waited. Then it
  // is taken out of the queue.
  bool drop_if_void(const Pending& update);
  // For a session that has ended. Updates become dead messages unless the client chose to leave;
  // point-to-point messages always do. Neither does if it can return to where it came from.
  void abandon(bool chosen, const std::string& reason);
  void stop();  // Before it is destroyed, while the context lasts.

 private:
  bool can_send() const {
    return peer_ != nullptr && !held_ && in_flight_.empty() && !pause_.armed() &&
           !peer_->congested();
  }
  bool uses_priority_plugin() const;
  bool is_oneway(const Pending& update) const;
  enum class Ruling { send, gone, stuck };
  Ruling apply_rules(const Pending& update);
  void judge_again();
  void judge_while_away();
  void fill_frame();
  void send_frame();
  void acknowledge_frame();
  void recall_frame();

  SocketContext& context_;
  Session& core_;
  const SessionName& name_;
  const SessionOptions& options_;

  std::vector<std::uint64_t> in_flight_;
  CallbackChannel* peer_ = nullptr;
  bool held_ = false;
  bool idle_ = true;           // The queue had nothing more for the last frame.
  std::uint64_t frames_ = 0;   // The id of the last frame sent.
  std::uint64_t judged_ = 0;   // The last update that the plugin has seen while the socket is down.
  std::uint64_t reloads_ = 0;  // The context's, when the next was set.
  std::uint64_t doubted_ = 0;  // The last update that may have been queued under earlier rights.
  std::int64_t failures_ = 0;
  Timer pause_{context_.loop, [this] { pump(); }};  // While armed, nothing is sent.
  Timer status_changed_{context_.loop, [this] { judge_again(); }};
};

}  // namespace blaster::xmlblaster
