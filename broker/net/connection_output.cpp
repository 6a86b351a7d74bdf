#include "broker/net/connection.hpp"
#include "broker/net/network.hpp"

namespace blaster {
namespace {

// Output is written before the turn's end once there is this much, while it is still in the cache.
constexpr std::size_t kEarlyWriteBytes = 256 * kKiB;
// The kernel's work of sending is up to half of a busy node's. From this size on, it outweighs that
// of waking another thread to do it.
constexpr std::size_t kAsideBytes = 64 * kKiB;
// What a queue sends before the next one gets its turn.
constexpr std::size_t kQueueRoundBytes = 512 * kKiB;
constexpr std::size_t kPackedRoundBytes = 64 * kKiB;
// What is packed or encrypted at a time, and so the most of a queue that a full socket leaves
// copied.
constexpr std::size_t kQueueStepBytes = 16 * kKiB;

}  // namespace

void Connection::send(std::string_view bytes) {
  if (bytes.size() >= kLargeBytes) return send_shared(network_.shared_output().share(bytes));
  auto& out = output();  // This may write, so it comes before the packing.
  out.append(packer_ && !queue_ ? (*packer_)(bytes) : bytes);
}

void Connection::send_shared(SharedBytes bytes) {
  if (!open() || broken_ || bytes->size == 0) return;
  if (!queue_) {
    queue_ = std::make_unique<OutputQueue>(network_.shared_output());
    unwritten_ = &queue_->tail();
    socket_->limit_unsent();  // Or the kernel would copy megabytes for each that does not read.
  }
  queue_->push(std::move(bytes));
  ++epoch_;
  next_check_ = 0;
  flush_.last();
}

void Connection::prepare_output() {
  if (open() && next_check_ != 0) write();
  if (!open() || broken_) {
    ++epoch_;
    unwritten_->clear();
    return;
  }
  if (unwritten_->empty()) network_.buffers().lend(*unwritten_);
  next_check_ = unwritten_->size() + kEarlyWriteBytes;
  flush_.last();
}

void Connection::stop_output() {
  unwritten_ = &network_.buffers().discarded;
  next_check_ = 0;
}

void Connection::write(bool may_go_aside) {
  auto& buffers = network_.buffers();
  if (!plain_.empty() && tls_->established()) {
    ++epoch_;
    if (wire_.empty()) buffers.lend(wire_);
    tls_->encrypt(plain_.view(), network_.loop().now());
    buffers.reclaim(plain_);
  }
  if (blocked_ || aside_ > 0 || wire_.empty()) return;

  ++epoch_;
  const auto unsent = wire_.view().substr(sent_);
  const bool worth_a_thread =
      may_go_aside && unsent.size() >= kAsideBytes && network_.reactor().saturated();
  next_check_ = 0;
  worth_a_thread ? write_aside() : wrote(socket_->write(unsent));
}

void Connection::write_aside() {
  auto bytes = std::make_shared<ByteBuffer>(std::move(wire_));
  const auto unsent = bytes->view().substr(std::exchange(sent_, 0));
  aside_ = unsent.size();
  socket_->write_aside(unsent, [this, bytes](std::optional<std::size_t> size) {
    flush_.last();
    const auto offered = std::exchange(aside_, 0);
    if (size == offered) {
      network_.buffers().reclaim(*bytes);
      written_ += offered;
      backlog_fell_ = true;
      return;
    }
    ++epoch_;
    sent_ = bytes->size() - offered;
    bytes->append(wire_.view());
    wire_ = std::move(*bytes);
    wrote(size);
  });
}

void Connection::wrote(std::optional<std::size_t> size) {
  if (!size) {
    broken_ = true;
    stop_output();
    queue_.reset();
  }
  sent_ = size ? sent_ + *size : wire_.size();
  written_ += size.value_or(0);
  backlog_fell_ = true;
  if (sent_ == wire_.size()) {
    network_.buffers().reclaim(wire_);
    sent_ = 0;
    return;
  }
  if (sent_ > wire_.size() / 2) wire_.drop_front(std::exchange(sent_, 0));
  block();
}

void Connection::block() {
  blocked_ = true;
  blocked_since_ = network_.loop().now();
  socket_->await_writable(*this);
}

void Connection::writable() {
  blocked_ = false;
  note_life();
  if (state_ == State::closing) deadline_.after(network_.config().client_timeout);
  flush_.last();
}

// The queue goes on only once all before it has been written.
void Connection::write_queue() {
  const auto may_write = [this] { return queue_ && !blocked_ && aside_ == 0 && wire_.empty(); };
  if (!may_write() || queue_waits_) return;
  auto& time = network_.sending_time();
  if (time.used_up()) {
    queue_waits_ = true;
    return time.wait(lifetime_.guard([this] {
      queue_waits_ = false;
      flush();
    }));
  }
  ++epoch_;
  next_check_ = 0;
  const auto most = packer_ ? kPackedRoundBytes : kQueueRoundBytes;
  time.spend([&] {
    for (std::size_t bytes = 0; bytes < most && may_write();) {
      bytes += write_queue_step();
      if (queue_ && queue_->size() == 0) end_queue();
    }
  });
  if (may_write()) follow_up_.soon();
}

std::size_t Connection::write_queue_step() {
  auto bytes = queue_->front();
  if (!tls_ && !packer_) {
    const auto size = socket_->write(bytes);
    if (size) queue_->pop(*size);
    wrote(size ? std::optional<std::size_t>{0} : size);
    written_ += size.value_or(0);
    if (size && *size < bytes.size()) block();
    return bytes.size();
  }
  bytes = bytes.substr(0, kQueueStepBytes);
  const auto packed = packer_ ? (*packer_)(bytes) : bytes;
  network_.buffers().lend(wire_);
  tls_ ? tls_->encrypt(packed, network_.loop().now()) : wire_.append(packed);
  queue_->pop(bytes.size());
  wrote(socket_->write(wire_.view()));
  return bytes.size();
}

void Connection::end_queue() {
  queue_.reset();
  socket_->lift_unsent_limit();
  if (open()) {
    unwritten_ = tls_ ? &plain_ : &wire_;
  } else if (tls_) {
    tls_->say_goodbye();
    flush_.last();
  }
}

void Connection::drop_output() {
  stop_output();
  queue_.reset();
  plain_ = {};
  wire_ = {};
  sent_ = 0;
  count_output();
}

void Connection::count_output() {
  const auto own = wire_.capacity() + (queue_ ? queue_->tail().capacity() : 0);
  network_.share_output(output_share_, is_client_ ? own : 0);
}

bool Connection::output_is_tight() const { return network_.output_is_tight(); }

}  // namespace blaster
