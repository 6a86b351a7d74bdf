#include "broker/link/send_queue.hpp"

namespace blaster {

SendQueue::~SendQueue() {
  if (place_) link_.line_of(flow_).erase(*place_);
}

void SendQueue::push(FrameKind kind, std::uint64_t id, Slice messages) {
  if (messages.empty()) return;
  Item item{kind, id, std::move(messages)};
  while (may_go_first()) {
    if (step(item)) return;
  }
  items_.push_back(std::move(item));
  wait_in_line();
}

// A small frame that has none before it does not wait for the line.
void SendQueue::push_encoded(FrameKind kind, std::string body, std::string lasting) {
  Item item{.kind = kind, .body = std::move(body), .lasting = std::move(lasting)};
  while (may_go_first() || (empty() && item.body.size() < Link::kLeastPieceBytes)) {
    if (step(item)) return;
  }
  items_.push_back(std::move(item));
  wait_in_line();
}

bool SendQueue::may_go_first() const {
  return empty() && link_.line_of(flow_).empty() && !link_.congested(flow_);
}

void SendQueue::wait_in_line() {
  auto& line = link_.line_of(flow_);
  if (!place_) place_ = line.insert(line.end(), this);
}

std::size_t SendQueue::frame_bytes() const {
  return link_.fast() ? link_.piece_bytes()
                      : std::min(link_.piece_bytes(), 2 * Link::kLeastPieceBytes);
}

// A piece may be as long as many frames, and then costs as many turns.
void SendQueue::take_turn() {
  auto& line = link_.line_of(flow_);
  const auto cost = period_ * (transfer_ ? link_.piece_bytes() / frame_bytes() : 1);
  if (line.size() > 1 && ++passed_ < cost) return line.splice(line.end(), line, line.begin());
  passed_ = 0;
  line.pop_front();
  place_.reset();
  if (step(items_.front())) items_.pop_front();
  empty() ? sender_.emptied() : wait_in_line();
}

bool SendQueue::step(Item& item) {
  const auto outer = std::exchange(link_.flow_, flow_);
  auto& messages = item.messages;
  const bool known =
      !messages.empty() && sender_.send_without_payload(item.kind, item.id, messages);
  if (known) transfer_.reset();
  const bool finished = known ? messages.empty() : send_with_payload(item);
  link_.flow_ = outer;
  return finished;
}

bool SendQueue::send_with_payload(Item& item) {
  if (auto cargo = transfer_ ? nullptr : cargo_of(item)) {
    transfer_ = link_.pieces_->start(std::move(cargo));
  }
  if (transfer_ && !transfer_->done()) transfer_->send_piece();
  if (transfer_ && !transfer_->done()) return false;
  link_.ahead_ = transfer_.get();
  const bool finished = send_frame(item);
  link_.ahead_ = nullptr;
  transfer_.reset();
  return finished;
}

CargoPtr SendQueue::cargo_of(Item& item) {
  const auto& messages = item.messages;
  if (!messages.empty()) {
    return messages.front().payload.size() > link_.large_bytes() ? Cargo::of(messages) : nullptr;
  }
  if (item.body.size() <= link_.large_bytes()) return nullptr;
  const bool mostly_lasting = item.lasting.size() > item.body.size() / 2;
  return std::make_shared<const Cargo>(mostly_lasting ? std::move(item.lasting) : item.body);
}

// A frame ends before a message that would make it longer than a piece.
bool SendQueue::send_frame(Item& item) {
  auto& messages = item.messages;
  if (messages.empty()) {
    link_.send_with(item.kind, [&](std::string& out) { out.append(item.body); });
    return true;
  }
  auto part = messages;
  if (transfer_) {
    part.count = 1;
  } else if (!link_.fast()) {
    const auto most = frame_bytes();
    auto bytes = messages.front().payload.size();
    part =
        part.take_while([&](const Body& next) { return (bytes += next.payload.size()) <= most; });
  }
  const auto offered = part.count;
  sender_.send_frame(item.kind, item.id, part);
  messages.drop(offered - part.count);
  return messages.empty();
}

}  // namespace blaster
