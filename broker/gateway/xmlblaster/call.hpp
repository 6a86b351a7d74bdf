#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "broker/gateway/xmlblaster/frame.hpp"

namespace blaster::xmlblaster {

// The way back to whoever made a call. It sends one answer: the first refusal, or else all the
// parts in order once the last has come. A call that is dropped unanswered is refused.
class SocketCall {
 public:
  using Send = std::function<void(Frame::Type, std::string_view body)>;

  explicit SocketCall(Send send) : send_{std::move(send)} {}
  ~SocketCall();
  SocketCall(const SocketCall&) = delete;
  SocketCall& operator=(const SocketCall&) = delete;

  // Supplies the first part, which is always expected.
  void answer(std::string units = {}) { supply(0, std::move(units)); }
  std::size_t expect();  // Another part.
  void supply(std::size_t part, std::string units);
  void refuse(const XmlBlasterError& refusal);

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
  virtual void write(const Frame& frame) = 0;
  virtual bool congested() const = 0;
  // The session has ended or moved on: forget it, and close.
  virtual void hang_up() = 0;
};

}  // namespace blaster::xmlblaster
