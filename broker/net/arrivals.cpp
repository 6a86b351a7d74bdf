#include "broker/net/arrivals.hpp"

#include "broker/net/connection.hpp"

namespace blaster {

std::optional<std::size_t> Arrivals::read(Connection& connection) {
  const auto room = std::span{bytes_}.subspan(size_, Buffers::kReadBytes);
  const auto size = connection.socket().read(room);
  if (size.value_or(0) == 0) return size;
  waiting_.emplace_back(&connection, std::string_view{room.data(), *size});
  size_ += *size;
  if (size_ >= kWaitingBytes) deliver();
  return size;
}

void Arrivals::deliver() {
  for (const auto& [connection, bytes] : waiting_) connection->receive(bytes);
  waiting_.clear();
  size_ = 0;
}

}  // namespace blaster
