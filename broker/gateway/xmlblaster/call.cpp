#include "broker/gateway/xmlblaster/call.hpp"

#include <utility>

namespace blaster::xmlblaster {

SocketCall::~SocketCall() {
  if (!send_) return;
  refuse({codes::kUnconfirmed, "the session ended before this call was confirmed; connect again"});
}

std::size_t SocketCall::expect() {
  ++missing_;
  parts_.emplace_back();
  return parts_.size() - 1;
}

void SocketCall::supply(std::size_t part, std::string units) {
  parts_[part] = std::move(units);
  if (--missing_ > 0 || !send_) return;
  auto body = std::move(parts_.front());
  for (std::size_t next = 1; next < parts_.size(); ++next) body += parts_[next];
  std::exchange(send_, nullptr)(Frame::Type::reply, body);
}

void SocketCall::refuse(const XmlBlasterError& refusal) {
  if (send_) std::exchange(send_, nullptr)(Frame::Type::exception, exception_unit(refusal));
}

}  // namespace blaster::xmlblaster
