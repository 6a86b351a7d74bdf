#pragma once

#include <deque>

#include "broker/gateway/xmlblaster/fetch.hpp"
#include "broker/gateway/xmlblaster/session_name.hpp"

namespace blaster::xmlblaster {

inline bool is_consumable(const Message& message) {
  return asks(message.envelope->options, &TopicOptions::consumable) && !message.is_erasure();
}

inline TopicName topic_of(const Message& message) {
  return {message.envelope->domain, std::string{message.topic}};
}

// One subscription's share in a ConsumableQueue topic. The messages wait in the topic's history. It
// claims the oldest that the subscription wants at the topic's master, and holds one at a time in
// the session's queue. The acknowledgement consumes that; anything else gives it back.
class Consumer {
 public:
  Consumer(SocketContext& context, Session& core, const SessionName& name, const Query& query,
           Label label, TopicName topic);
  ~Consumer();
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;

  // There may be more in the topic. The node's consumers look in the order of their turns.
  static void wake_all(SocketContext& context, const TopicName& topic);
  void wake();
  bool idle() const { return !busy_ && !outdated_ && !retry_.armed() && candidates_.empty(); }

 private:
  void act();
  void fetch();
  void claim(const FoundValue& value);
  void hand_over(const FoundValue& value);

  SocketContext& context_;
  Session& core_;
  std::string session_name_;
  Query query_;
  Label label_;
  TopicName topic_;
  std::list<Consumer*>::iterator turn_;

  std::deque<FoundValue> candidates_;  // Oldest first.
  bool outdated_ = false;              // The topic may have more than those.
  bool contested_ = false;             // Another has claimed one, and may yet give it back.
  bool busy_ = false;                  // It is reading, claiming, or holds a message.
  Timer timer_{context_.loop, [this] { act(); }};
  Timer retry_{context_.loop, [this] { wake(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
