#include "broker/gateway/xmlblaster/delivery_queue.hpp"

#include "broker/log/stored_slice.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxQueueEntries = 50'000;
constexpr std::size_t kMaxQueueBytes = 16 * kMiB;
constexpr std::size_t kMaxBurstBytes = 1 * kMiB;
// Past this, for all sessions together, each queue takes a message only when it is empty.
constexpr std::size_t kMaxQueuedBytes = 512 * kMiB;
constexpr std::int32_t kRecalledRank = -10;

std::size_t within(std::int64_t wanted, std::size_t fallback, std::size_t most) {
  return std::min(wanted > 0 ? static_cast<std::size_t>(wanted) : fallback, most);
}

struct UpdateRecord {
  std::string message;  // Without its data.
  std::string subscription;
  bool initial = false;
  bool oneway = false;
  bool after_gap = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "message", self.message);
    visit(2, "subscription", self.subscription);
    visit(3, "initial", self.initial);
    visit(4, "oneway", self.oneway);
    visit(5, "afterGap", self.after_gap);
  }
};

bool must_survive(const Update& update) {
  return update.lease || update.message.envelope->persistent || update.message.front().is_erasure();
}

void append_own_qos(std::string& out, const Update& update, std::size_t index, std::size_t size) {
  out += "<subscribe id='";
  xml::append_escaped(out, update.subscription ? std::string_view{*update.subscription}
                                               : std::string_view{"__subId:PtP"});
  out.append("'/><queue index='").append(std::to_string(index));
  out.append("' size='").append(std::to_string(size)).append("'/>");
  if (update.initial) append_property(out, {"__isInitialUpdate", "boolean"}, "true");
  if (update.after_gap) append_property(out, {"__gap", "boolean"}, "true");
}

SharedBytes shared_content(SharedOutput& output, const Slice& message) {
  ByteBuffer scratch;
  return output.share(fmt::format("content {} {}", message.block->serial(), message.from),
                      [&] { return message.front().data(scratch); });
}

}  // namespace

void DeliveryQueue::attach(CallbackChannel* peer) {
  peer_ = options_.callback ? peer : nullptr;
  held_ = peer_ != nullptr && options_.callback->held;
  recall_frame();
  failures_ = 0;
  pause_.cancel();
  pump();
}

void DeliveryQueue::push(Update update) {
  const bool starts_burst = empty();
  insert(std::move(update), last_number_ + 1);
  checkpointer_.checkpoint_soon();
  if (!can_send()) return;
  const auto& callback = *options_.callback;
  if (starts_burst && (callback.collect_time > 0 || callback.burst_entries != 1)) {
    return pause_.after(Millis{callback.collect_time});
  }
  pump();
}

void DeliveryQueue::insert(Update update, std::uint64_t number) {
  const Rank rank{-update.message.front().priority, number};
  const auto bytes = update.message.bytes();
  all_.add(bytes);
  if (!update.subscription) ptp_messages_.add(bytes);
  waiting_.emplace_hint(waiting_.end(), rank, Entry{std::move(update), number, bytes});
  last_number_ = number;
  context_.queued_bytes += bytes;
}

bool DeliveryQueue::exceeds(const Load& load) const {
  if (load.entries == 0) return false;
  const auto usual = context_.broker.config().callback_entries;
  return load.entries >= within(options_.queue_entries, usual, kMaxQueueEntries) ||
         load.bytes >= within(options_.queue_bytes, kMaxQueueBytes, kMaxQueueBytes) ||
         context_.queued_bytes >= kMaxQueuedBytes;
}

void DeliveryQueue::pump() {
  while (!empty() && can_send()) {
    fill_frame();
    if (!in_flight_.empty()) send_frame();
  }
  on_drained_();
}

// A right may have been withdrawn, or the message's time have run out, while it waited.
bool DeliveryQueue::is_deliverable(const Entry& entry) {
  const auto message = entry.update.message.front();
  const auto& policy = context_.broker.policy();
  if (entry.update.subscription &&
      !policy.may(name_.login, Right::read, message.envelope->domain)) {
    return false;
  }
  auto& qos_encoder = context_.qos_encoder;
  return !message.fields().ttl || !qos_encoder.extension(message).force_destroy ||
         qos_encoder.remaining_life(message) > 0;
}

void DeliveryQueue::fill_frame() {
  const auto& callback = *options_.callback;
  const auto most_entries = within(callback.burst_entries, kMaxPageItems, kMaxPageItems);
  const auto most_bytes = within(callback.burst_bytes, kMaxBurstBytes, kMaxBurstBytes);
  std::size_t bytes = 0;
  while (!waiting_.empty() && in_flight_.size() < most_entries) {
    auto& next = waiting_.begin()->second;
    bytes += next.bytes;
    if (!in_flight_.empty() &&
        (bytes > most_bytes || is_oneway(next) != is_oneway(in_flight_.front()))) {
      break;
    }
    if (is_deliverable(next)) {
      in_flight_.push_back(std::move(next));
    } else {
      release(next);
    }
    waiting_.erase(waiting_.begin());
  }
}

void DeliveryQueue::send_frame() {
  std::string body;
  std::string own_qos;
  own_qos.reserve(128);
  body.reserve(std::min(in_flight_.front().bytes, kSharedPayloadBytes) + 256);
  SharedBytes content;
  for (std::size_t index = 0; const auto& entry : in_flight_) {
    own_qos.clear();
    append_own_qos(own_qos, entry.update, index++, all_.entries);
    const auto message = entry.update.message.front();
    if (index < in_flight_.size() || message.payload.size() < kSharedPayloadBytes) {
      context_.qos_encoder.append_update(body, message, own_qos);
    } else {
      content = shared_content(context_.shared_output, entry.update.message);
      context_.qos_encoder.append_update_head(body, message, own_qos, content->size);
    }
  }
  const bool oneway = is_oneway(in_flight_.front());
  const auto id = std::to_string(++frames_);
  peer_->write({Frame::Type::invocation, id, oneway ? "updateOneway" : "update",
                options_.callback->secret, body},
               std::move(content));
  if (oneway) release_frame();
}

bool DeliveryQueue::take_answer(const Frame& frame) {
  if (in_flight_.empty() || frame.id != std::to_string(frames_)) return true;
  auto body = frame.body;
  const auto error = frame.type == Frame::Type::exception ? take_unit(body) : MsgUnit{};
  if (error.qos.starts_with("communication")) {
    recall_frame();
    const auto& callback = *options_.callback;
    pause_.after(Millis{callback.delay});
    return callback.retries < 0 || ++failures_ <= callback.retries;
  }
  if (error.qos == "user.update.holdback") {
    recall_frame();
    held_ = true;
    return true;
  }
  if (frame.type == Frame::Type::exception) {
    const auto reason = "the client refused it with " + cite(error.qos) + ": " + cite(error.key);
    for (const auto& entry : in_flight_) {
      context_.dead_letters.dead_message(entry.update.message, name_.text(), reason);
    }
  }
  failures_ = 0;
  release_frame();
  pump();
  return true;
}

void DeliveryQueue::release(Entry& entry) {
  if (entry.update.lease) entry.update.lease->set_handled();
  if (entry.number <= checkpointed_) checkpointer_.remove(RecordName::Kind::update, entry.number);
  all_.remove(entry.bytes);
  if (!entry.update.subscription) ptp_messages_.remove(entry.bytes);
  context_.queued_bytes -= entry.bytes;
}

// Puts what was in flight back, ahead of every priority.
void DeliveryQueue::recall_frame() {
  for (auto& entry : std::exchange(in_flight_, {})) {
    const Rank rank{kRecalledRank - entry.update.message.front().priority, entry.number};
    waiting_.emplace(rank, std::move(entry));
  }
}

void DeliveryQueue::checkpoint() {
  if (checkpointed_ == last_number_) return;
  for (auto& entry : in_flight_) store(entry);
  for (auto& [rank, entry] : waiting_) store(entry);
  checkpointed_ = last_number_;
}

void DeliveryQueue::store(Entry& entry) {
  auto& update = entry.update;
  if (entry.number <= checkpointed_ || !must_survive(update)) return;

  const UpdateRecord head{stored_form(with_payload(update.message, {})),
                          update.subscription ? *update.subscription : "", update.initial,
                          update.oneway, update.after_gap};
  checkpointer_.put(RecordName::Kind::update, entry.number, binary::encode(head),
                    update.message.front().data());
  if (!update.lease) return;
  checkpointer_.sync([lease = std::move(update.lease)](const Fault& fault) {
    if (!fault) lease->set_handled();
  });
}

void DeliveryQueue::revive(const StoredRecord& record) {
  auto head = binary::decode<UpdateRecord>(record.head);

  Update update{.message = with_payload(from_stored(head.message), record.payload),
                .initial = head.initial,
                .oneway = head.oneway,
                .after_gap = head.after_gap};
  if (!head.subscription.empty()) {
    update.subscription = std::make_shared<const std::string>(std::move(head.subscription));
  }
  insert(std::move(update), record.name.number);
  checkpointed_ = last_number_;
}

void DeliveryQueue::abandon(bool chosen, const std::string& reason) {
  for (auto& [rank, entry] : std::exchange(waiting_, {})) in_flight_.push_back(std::move(entry));
  for (const auto& entry : std::exchange(in_flight_, {})) {
    const auto& update = entry.update;
    if (update.subscription ? !chosen : !update.lease) {
      context_.dead_letters.dead_message(update.message, name_.text(), reason);
    }
  }
  context_.queued_bytes -= std::exchange(all_, {}).bytes;
  ptp_messages_ = {};
}

}  // namespace blaster::xmlblaster
