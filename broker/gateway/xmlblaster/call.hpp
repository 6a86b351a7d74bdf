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

  explicit SocketCall(Send send) : send_{std::move(send)} {}

  ~SocketCall() {
    if (!send_) return;
    refuse(
        {codes::kUnconfirmed, "the session ended before this call was confirmed; connect again"});
  }

  SocketCall(const SocketCall&) = delete;
  SocketCall& operator=(const SocketCall&) = delete;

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
    std::exchange(send_, nullptr)(Frame::Type::reply, body);
  }

  void refuse(const XmlBlasterError& refusal) {
    if (send_) std::exchange(send_, nullptr)(Frame::Type::exception, exception_unit(refusal));
  }

 private:
  Send send_;  // Empty once used.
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
