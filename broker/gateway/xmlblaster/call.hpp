#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "broker/net/shared_output.hpp"

namespace blaster::xmlblaster {

// The way back to whoever made a call. It sends one answer: the first refusal, or else all the
// parts in order once the last has come. A call that is dropped unanswered is refused.
class SocketCall {
 public:
  using Send = std::function<void(Frame::Type, std::string_view body)>;

  // `done` is called once: when it is answered, or steps aside.
  SocketCall(std::weak_ptr<const void> connection, Send send, std::function<void()> done)
      : connection_{std::move(connection)}, send_{std::move(send)}, done_{std::move(done)} {}

  ~SocketCall() {
    if (!send_) return;
    refuse(
        {codes::kUnconfirmed, "the session ended before this call was confirmed; connect again"});
  }

  SocketCall(const SocketCall&) = delete;
  SocketCall& operator=(const SocketCall&) = delete;

  bool abandoned() const { return connection_.expired(); }
  const std::weak_ptr<const void>& watch() const { return connection_; }
  // It may wait for long, so the connection's next calls need not wait for it.
  void step_aside() {
    if (done_ && !abandoned()) std::exchange(done_, nullptr)();
  }

  // Supplies the first part, which is always expected.
  void answer(std::string units = {}) { supply(0, std::move(units)); }

  // Another part.
  std::size_t expect() {
    ++missing_;
    parts_.emplace_back();
    return parts_.size() - 1;
  }

  void supply(std::size_t part, std::string units) {
    parts_[part] = std::move(units);
    if (--missing_ > 0 || !send_) return;
    auto body = std::move(parts_.front());
    for (std::size_t next = 1; next < parts_.size(); ++next) body += parts_[next];
    send(Frame::Type::reply, body);
  }

  void refuse(const XmlBlasterError& refusal) {
    if (send_) send(Frame::Type::exception, exception_unit(refusal));
  }

 private:
  void send(Frame::Type type, std::string_view body) {
    const auto send = std::exchange(send_, nullptr);
    if (!abandoned()) send(type, body);
    step_aside();
  }

  std::weak_ptr<const void> connection_;
  Send send_;  // These two are empty once used.
  std::function<void()> done_;
  std::vector<std::string> parts_{1};
  std::size_t missing_ = 1;
};
using SocketCallPtr = std::shared_ptr<SocketCall>;

// The connection on which a session gets its updates. Its calls only buffer.
class CallbackChannel {
 public:
  virtual ~CallbackChannel() = default;
  // `content`, unless null, is the end of the frame's body.
  virtual void write(const Frame& frame, SharedBytes content) = 0;
  virtual bool congested() const = 0;
  // The session has ended or moved on: forget it, and close.
  virtual void hang_up() = 0;
};

}  // namespace blaster::xmlblaster
