#pragma once

#include <list>

#include "broker/link/pieces.hpp"

namespace blaster {

// Frames that keep their order among themselves, and leave as the line takes them. The queues of
// one flow take turns, a frame or a piece at a time, so none waits for another's large message.
//
// It is not bounded: its owner pushes no more while it is not empty(). Destroy it before its link
// goes; what it holds is then dropped.
class SendQueue {
 public:
  class Sender {
   public:
    virtual ~Sender() = default;
    // Takes one frame's worth off the front, and sends it.
    virtual void send_frame(FrameKind /*kind*/, std::uint64_t /*id*/, Slice& /*messages*/) {}
    // The same, if the peer need only be told of the first ones: it has them, or they have expired.
    virtual bool send_without_payload(FrameKind /*kind*/, std::uint64_t /*id*/,
                                      Slice& /*messages*/) {
      return false;
    }
    // What had to wait has left. Never called from push(). It may destroy the queue.
    virtual void emptied() = 0;
  };

  // With a `period` of n it sends an n-th as much as a queue of its flow that has 1.
  SendQueue(Link& link, Flow flow, Sender& sender, std::size_t period = 1)
      : link_{link}, flow_{flow}, sender_{sender}, period_{period} {}
  ~SendQueue();
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;

  bool empty() const { return items_.empty(); }

  // `kind` and `id` are for Sender::send_frame.
  void push(FrameKind kind, std::uint64_t id, Slice messages);
  // Any other frame. `lasting` is a part of its body that a later attempt will have too, if the
  // whole will differ.
  void push_encoded(FrameKind kind, std::string body, std::string lasting = {});
  void push(FrameKind kind, const auto& body) { push_encoded(kind, binary::encode(body)); }

 private:
  friend class Link;

  struct Item {
    FrameKind kind{};
    std::uint64_t id = 0;
    Slice messages;  // Empty: the frame has `body`.
    std::string body;
    std::string lasting;
  };

  bool may_go_first() const;
  void wait_in_line();
  std::size_t frame_bytes() const;
  void take_turn();
  // These return whether all of the item has left.
  bool step(Item& item);
  bool send_with_payload(Item& item);
  bool send_frame(Item& item);
  CargoPtr cargo_of(Item& item);

  Link& link_;
  Flow flow_;
  Sender& sender_;
  std::size_t period_;
  std::size_t passed_ = 0;  // The turns that it has let go by since it last took one.
  std::list<Item> items_;
  std::shared_ptr<Transfer> transfer_;  // For the first frame.
  std::optional<std::list<SendQueue*>::iterator> place_;
};

}  // namespace blaster
