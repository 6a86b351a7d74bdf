#include "broker/gateway/native/client_output.hpp"

#include <fmt/core.h>

#include "broker/net/network.hpp"

namespace blaster {
namespace {

// The most that is put into one message of a batch.
constexpr std::size_t kBatchBytes = 64 * kKiB - 1;
constexpr std::size_t kPieceBytes = 8 * kKiB;  // Seven seconds at 9.6 kbit/s.

// Copies of so much for many subscribers would leave the cache if all waited for the turn's end.
constexpr std::size_t kWorthAWrite = 16 * kKiB;

WebSocket::Opcode opcode_of(Format format) {
  return format == Format::json ? WebSocket::Opcode::text : WebSocket::Opcode::binary;
}

std::string piece_head(std::size_t size) {
  return WebSocket::head(WebSocket::Opcode::binary, size + 1) + '\0';
}

// As they go on the wire. The short piece is the first, so that equal ends can be shared.
std::string in_pieces(std::string_view bytes) {
  std::string pieces;
  while (!bytes.empty()) {
    const auto size = (bytes.size() - 1) % kPieceBytes + 1;
    pieces.append(piece_head(size)).append(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return pieces;
}

// The size of what in_pieces() was given.
std::size_t bytes_in_pieces(std::size_t wire_bytes) {
  const auto whole = piece_head(kPieceBytes).size() + kPieceBytes;
  const auto first = (wire_bytes - 1) % whole + 1;
  const auto first_head = piece_head(first - piece_head(0).size()).size();
  return (wire_bytes - first) / whole * kPieceBytes + first - first_head;
}

}  // namespace

void ClientOutput::adopt(const Request& hello) {
  batch_ |= hello.batch;
  pieces_ |= hello.pieces;
  if (hello.binary) {
    message_format_ = Format::binary;
    label_ = {};
  }
}

std::size_t ClientOutput::send_record(const auto& record) {
  auto& encoded = connection_.network().buffers().encoded;
  format_ == Format::json ? json::append(encoded, record) : frames::append(encoded, record);
  return send_encoded(format_);
}

std::size_t ClientOutput::send(const Reply& reply) { return send_record(reply); }
std::size_t ClientOutput::send(const Event& event) { return send_record(event); }

std::size_t ClientOutput::reply_to_each(const Slice& writes, const Reply& first) {
  return send_prepared(format_, writes.count, encoder(format_).prepare(writes, first));
}

std::size_t ClientOutput::reply_with(const Body& answer) {
  const bool simple = answer.extras.empty() && answer.payload.size() < kSharedPayloadBytes;
  return simple ? send_prepared(format_, 1, encoder(format_).prepare(answer))
                : send(to_reply(answer));
}

void ClientOutput::deliver(const Delivery& delivery) {
  const auto& messages = delivery.messages;
  const auto last = (*messages.block)[messages.from + messages.count - 1];
  last.payload.size() < kSharedPayloadBytes ? deliver_copies(delivery)
                                            : deliver_large(delivery, last.payload.size());
}

void ClientOutput::show_life() {
  socket_.send(pieces_ ? opcode_of(format_) : WebSocket::Opcode::pong, {});
}

EventEncoder& ClientOutput::encoder(Format format) const {
  return format == Format::json ? services_.json_deliveries : services_.binary_deliveries;
}

char* ClientOutput::start_message(Format format, std::size_t size) {
  if (!batch_) return socket_.start(opcode_of(format), size);
  return socket_.join(opcode_of(format), size, pieces_ ? kPieceBytes : kBatchBytes);
}

// Sends what is in the network's buffer `encoded`, and empties that.
std::size_t ClientOutput::send_encoded(Format format) {
  auto& encoded = connection_.network().buffers().encoded;
  const auto size = encoded.size();
  if (pieces_ && size > kPieceBytes) {
    connection_.send(in_pieces(encoded));
    socket_.send(opcode_of(format), {});
  } else if (size < Connection::kLargeBytes) {
    put_text(start_message(format, size), encoded);
  } else {
    socket_.start_large(opcode_of(format), size);
    connection_.send(encoded);
  }
  encoded.clear();
  if (size > kMiB) encoded.shrink_to_fit();
  return size;
}

std::size_t ClientOutput::send_prepared(Format format, std::size_t count, std::string_view start) {
  const auto& prepared = encoder(format);
  const auto most = pieces_ ? kPieceBytes : kBatchBytes;
  std::size_t bytes = 0;
  for (std::size_t sent = 0; sent < count;) {
    const auto part = prepared.part_from(sent, batch_ ? most : 0, start);
    if (pieces_ && part.bytes > kPieceBytes) {
      auto& encoded = connection_.network().buffers().encoded;
      encoded.resize(part.bytes);
      prepared.put(encoded.data(), part, start);
      send_encoded(format);
    } else {
      prepared.put(start_message(format, part.bytes), part, start);
    }
    sent = part.to;
    bytes += part.bytes;
  }
  return bytes;
}

// Copies are faster, as long as they are few and of moderate size.
[[gnu::noinline]] void ClientOutput::deliver_large(const Delivery& delivery, std::size_t size) {
  auto& time = connection_.network().sending_time();
  if (size >= Connection::kLargeBytes || time.used_up()) return deliver_shared(delivery);
  time.spend([&] { deliver_copies(delivery); });
}

void ClientOutput::deliver_shared(const Delivery& delivery) {
  auto message = delivery.messages;
  const auto part = [&](const Slice& messages) {
    return Delivery{delivery.sub, delivery.log, messages, delivery.initial, delivery.stale};
  };
  if (message.count > 1) deliver_copies(part(message.take(message.count - 1)));
  const auto key = fmt::format("{} {} {} {} {} {} {} {}", static_cast<int>(message_format_),
                               pieces_, message.block->serial(), message.from, message.seq,
                               message.time, message.write_id.stream, delivery.log);
  auto& events = encoder(message_format_);
  std::string pieces;
  auto shared = connection_.network().shared_output().share(key, [&]() -> std::string_view {
    const auto bytes = events.shared_part_of(part(message), label_);
    return pieces_ ? pieces = in_pieces(bytes) : bytes;
  });
  const auto size = pieces_ ? bytes_in_pieces(shared->size) : shared->size;
  const auto own = events.own_part_of(part(message), label_, size);
  if (!pieces_) socket_.start_large(opcode_of(message_format_), own.size() + size);
  connection_.send(pieces_ ? in_pieces(own) : own);
  connection_.send_shared(std::move(shared));
  if (pieces_) socket_.send(opcode_of(message_format_), {});
}

void ClientOutput::deliver_copies(const Delivery& delivery) {
  auto& events = encoder(message_format_);
  const auto bytes =
      send_prepared(message_format_, delivery.messages.count, events.prepare(delivery, label_));
  if (events.repeated() && bytes >= kWorthAWrite) connection_.write_now();
}

}  // namespace blaster
