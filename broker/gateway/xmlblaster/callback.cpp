#include "broker/gateway/xmlblaster/callback.hpp"

#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxBurstBytes = 1 * kMiB;
constexpr char kOnewayLabel = 'o';  // A label is one of these, and then the subscription's id.
constexpr char kPlainLabel = 'a';

SharedBytes shared_content(SharedOutput& output, const Slice& message) {
  ByteBuffer scratch;
  return output.share(fmt::format("content {} {}", message.block->serial(), message.from),
                      [&] { return message.front().data(scratch); });
}

}  // namespace

std::string label_for(std::string_view subscription_id, bool oneway) {
  return (oneway ? kOnewayLabel : kPlainLabel) + std::string{subscription_id};
}

void append_own_qos(std::string& out, const Pending& update, std::size_t index, std::size_t size) {
  out += "<subscribe id='";
  xml::append_escaped(out,
                      update.label ? std::string_view{*update.label}.substr(1) : kPtpSubscription);
  out.append("'/><queue index='").append(std::to_string(index));
  out.append("' size='").append(std::to_string(size)).append("'/>");
  if (update.initial) append_property(out, {"__isInitialUpdate", "boolean"}, "true");
  if (update.after_gap) append_property(out, {"__gap", "boolean"}, "true");
}

void Callback::attach(CallbackChannel* peer) {
  peer_ = options_.callback ? peer : nullptr;
  if (peer_ != nullptr) held_ = options_.callback->held;
  recall_frame();
  failures_ = 0;
  pause_.cancel();
  if (peer_ != nullptr && uses_priority_plugin()) {
    context_.dispatch_status.watch(status_changed_);
  } else {
    context_.dispatch_status.unwatch(status_changed_);
  }
  judge_again();
}

void Callback::stop() {
  peer_ = nullptr;
  pause_.cancel();
  status_changed_.cancel();
  context_.dispatch_status.unwatch(status_changed_);
}

void Callback::set_active(bool active) {
  held_ = !active;
  pump();
}

void Callback::queued() {
  if (peer_ == nullptr) return judge_while_away();
  if (!can_send()) return;
  const auto& callback = *options_.callback;
  if (std::exchange(idle_, false) && (callback.collect_time > 0 || callback.burst_entries != 1)) {
    return pause_.after(Millis{callback.collect_time});
  }
  pump();
}

void Callback::pump() {
  while (can_send()) {
    fill_frame();
    idle_ = in_flight_.empty();
    if (idle_) return;
    send_frame();
  }
}

bool Callback::uses_priority_plugin() const {
  const auto& callback = options_.callback;
  return callback && (callback->by_priority_plugin ||
                      is_plugin(context_.settings().dispatch_plugin, "Priority"));
}

bool Callback::is_oneway(const Pending& update) const {
  return options_.callback->oneway || (update.label && update.label->front() == kOnewayLabel);
}

bool Callback::drop_if_void(const Pending& update) {
  const auto message = update.message.front();
  if (reloads_ != context_.reloads) {
    doubted_ = core_.queue().last_number();
    if (!core_.feeds().waiting()) reloads_ = context_.reloads;
  }
  if (update.label && update.number <= doubted_ && !context_.may_read(name_.login, message)) {
    core_.give_back(update.number);
    return true;
  }
  auto& qos_encoder = context_.qos_encoder;
  const bool expired = message.fields().ttl && qos_encoder.extension(message).force_destroy &&
                       qos_encoder.remaining_life(message) <= 0;
  if (expired) core_.acknowledge(update.number);
  return expired;
}

// With no room to set one more aside, it stays first in line: the session is late, and loses none.
Callback::Ruling Callback::apply_rules(const Pending& update) {
  using Kind = DispatchAction::Kind;
  const auto action = context_.dispatch_status.judge(update.message.front(), peer_ != nullptr);
  if (action.kind == Kind::queue && core_.queue().full_of_set_aside()) return Ruling::stuck;
  if (action.notify_sender) context_.notify_sender(update.message, action);
  if (action.kind == Kind::send) return Ruling::send;
  if (action.kind == Kind::destroy) {
    core_.acknowledge(update.number);
  } else {
    core_.queue().set_aside(update);
    core_.resume();
  }
  return Ruling::gone;
}

void Callback::judge_again() {
  judged_ = 0;
  if (peer_ == nullptr) return judge_while_away();
  core_.queue().restore();
  pump();
}

void Callback::judge_while_away() {
  if (core_.connected() || !uses_priority_plugin() || !context_.settings().dispatch_rules.polling) {
    return;
  }
  auto& queue = core_.queue();
  while (const auto* update = queue.first_after(judged_)) {
    judged_ = update->number;
    if (update->state != Pending::State::set_aside) apply_rules(*update);
  }
}

void Callback::fill_frame() {
  const auto& callback = *options_.callback;
  const auto most_entries = within(callback.burst_entries, kMaxPageItems, kMaxPageItems);
  const auto most_bytes = within(callback.burst_bytes, kMaxBurstBytes, kMaxBurstBytes);
  const bool ruled = uses_priority_plugin();
  auto& queue = core_.queue();
  for (std::size_t bytes = 0; in_flight_.size() < most_entries;) {
    const auto* next = queue.next();
    if (next == nullptr) return;
    if (!in_flight_.empty() && (bytes + next->bytes > most_bytes ||
                                is_oneway(*next) != is_oneway(*queue.find(in_flight_.front())))) {
      return;
    }
    if (drop_if_void(*next)) continue;
    const auto ruling = ruled ? apply_rules(*next) : Ruling::send;
    if (ruling == Ruling::stuck) return;
    if (ruling == Ruling::gone) continue;
    bytes += next->bytes;
    in_flight_.push_back(next->number);
    queue.note_sent(*next);
  }
}

void Callback::send_frame() {
  const auto& queue = core_.queue();
  const auto& first = *queue.find(in_flight_.front());
  std::string body;
  std::string own_qos;
  own_qos.reserve(128);
  body.reserve(std::min<std::size_t>(first.bytes, kSharedPayloadBytes) + 256);
  SharedBytes content;
  for (std::size_t index = 0; const auto number : in_flight_) {
    const auto& update = *queue.find(number);
    own_qos.clear();
    append_own_qos(own_qos, update, index++, queue.size());
    const auto message = update.message.front();
    if (index < in_flight_.size() || message.payload.size() < kSharedPayloadBytes) {
      context_.qos_encoder.append_update(body, message, own_qos);
    } else {
      content = shared_content(context_.shared_output, update.message);
      context_.qos_encoder.append_update_head(body, message, own_qos, content->size);
    }
  }
  const bool oneway = is_oneway(first);
  const auto id = std::to_string(++frames_);
  peer_->write({Frame::Type::invocation, id, oneway ? "updateOneway" : "update",
                options_.callback->secret, body},
               std::move(content));
  if (oneway) acknowledge_frame();
}

bool Callback::take_answer(const Frame& frame) {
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
    for (const auto number : in_flight_) {
      context_.dead_letters.dead_message(core_.queue().find(number)->message, name_.text(), reason);
    }
  }
  failures_ = 0;
  acknowledge_frame();
  pump();
  return true;
}

void Callback::acknowledge_frame() {
  for (const auto number : in_flight_) core_.acknowledge(number);
  in_flight_.clear();
}

void Callback::recall_frame() {
  in_flight_.clear();
  core_.queue().recall();
}

void Callback::abandon(bool chosen, const std::string& reason) {
  core_.queue().visit_all([&](const Pending& update) {
    if (!update.lease && !(update.label && chosen)) {
      context_.dead_letters.dead_message(update.message, name_.text(), reason);
    }
    return true;
  });
}

}  // namespace blaster::xmlblaster
