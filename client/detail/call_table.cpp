#include "client/detail/call_table.hpp"

#include <array>
#include <charconv>
#include <random>

#include "client/wire/frames.hpp"
#include "client/wire/text.hpp"

namespace blaster::client::detail {
namespace {

constexpr Millis kSweepPeriod{200};
constexpr std::size_t kMaxProducers = 10'000;

// What the table adds to a request, under the tags of Request.
struct CallFields {
  std::string id;
  std::optional<bool> persistent;
  std::string_view dedupe;

  static void fields(auto& self, auto&& visit) {
    visit(2, "id", self.id);
    visit(9, "persistent", self.persistent);
    visit(13, "dedupe", self.dedupe);
  }
};

}  // namespace

std::string random_name() {
  std::random_device device;
  std::array<char, 12> bytes{};
  for (auto& byte : bytes) byte = static_cast<char>(device());
  std::string name;
  append_base64(name, {bytes.data(), bytes.size()});
  return name;
}

CallTable::CallTable(Reactor& reactor, SubmitQueue& queue, Millis timeout,
                     std::function<std::uint64_t()> bytes_received)
    : reactor_{reactor},
      queue_{queue},
      timeout_{timeout},
      bytes_received_{std::move(bytes_received)} {}

void CallTable::add(Submission& submission, std::string_view frame) {
  insert(submission, frame, Tries::until_deadline);
}

void CallTable::add_once(const Request& request, Millis wait, Answered answered) {
  Submission submission{.op = request.op, .wait = wait, .answered = std::move(answered)};
  std::string frame;
  frames::append(frame, request);
  insert(submission, frame, Tries::once);
}

bool CallTable::send_unanswered(const Submission& submission, std::string_view frame) {
  if (socket_ == nullptr || !fits(submission.payload_bytes)) return false;
  if (const auto writes = writes_.find(submission.ordering_key); writes != writes_.end()) {
    if (held_keys_.contains(submission.ordering_key)) return false;
    writes->second.newest_through = ++last_id_;
  }
  socket_->send(frame);
  return true;
}

void CallTable::insert(Submission& submission, std::string_view frame, Tries tries) {
  ++last_id_;
  const auto added = calls_.emplace_hint(
      calls_.end(), last_id_,
      Call{.frame = with_id(submission, frame),
           .answered = std::move(submission.answered),
           .op = submission.op,
           .tries = tries,
           .unrepeatable = submission.unconfirmed || is_unrepeatable(submission.op),
           .ordering_key = submission.ordering_key,
           .payload_bytes = submission.payload_bytes,
           .deadline = reactor_.now() + timeout_ + submission.wait});
  auto& call = added->second;
  if (call.ordering_key != 0) ++writes_[call.ordering_key].unanswered;
  sweep_soon();
  if (socket_ != nullptr && !held_keys_.contains(call.ordering_key)) transmit(call);
  if (socket_ == nullptr && tries == Tries::once) {
    auto reply = refusal(giving_up(call));
    finish(added, reply);
  }
}

// A master keeps a producer's numbers as ranges, so those of one domain have no gaps.
std::string_view CallTable::next_dedupe(std::size_t domain_hash) {
  if (producers_.size() == kMaxProducers && !producers_.contains(domain_hash)) producers_.clear();
  auto& producer = producers_[domain_hash];
  if (producer.last == 0) producer.prefix = '~' + random_name() + '~';
  return dedupe_.assign(producer.prefix).append(std::to_string(++producer.last));
}

// The id comes first, where a node finds it even in a request too large to read.
std::string CallTable::with_id(const Submission& submission, std::string_view frame) {
  CallFields fields{.id = std::to_string(last_id_)};
  if (submission.unconfirmed) fields.persistent = false;
  if (submission.needs_dedupe) fields.dedupe = next_dedupe(submission.domain_hash);
  added_fields_.clear();
  binary::encode(added_fields_, fields);

  const auto body = frames::take(frame).value().body;
  const auto size = added_fields_.size() + body.size();
  std::string whole;
  whole.reserve(frames::head_bytes(size) + size);
  frames::append_head(whole, frames::Kind::request, size);
  whole.append(added_fields_).append(body);
  return whole;
}

bool CallTable::fits(std::size_t payload_bytes) const {
  return payload_limit_ == 0 || payload_bytes <= payload_limit_;
}

bool CallTable::is_overtaken(std::uint64_t id, const Call& call) const {
  return call.ordering_key != 0 && id < writes_.at(call.ordering_key).newest_through;
}

// A node may hang up on a payload far past its limit, which would cost every other call its
// connection. Such a call is left for the sweep to fail.
void CallTable::transmit(Call& call) {
  if (!fits(call.payload_bytes)) return;
  call.in_flight = true;
  socket_->send(call.frame);
}

void CallTable::send_waiting() {
  fail_where([&](std::uint64_t id, const Call& call) -> Fault {
    if (call.in_flight) return {};
    if (!call.refusal.empty() && is_overtaken(id, call)) return giving_up(call);
    if (fits(call.payload_bytes)) return {};
    return Error{Code::too_large, "the payload has " + std::to_string(call.payload_bytes) +
                                      " bytes and the node takes " +
                                      std::to_string(payload_limit_) +
                                      "; send less, or raise limits/messageBytes"};
  });
  if (socket_ == nullptr) return;
  std::unordered_set<std::size_t> still_held;
  for (const auto& [id, call] : calls_) {
    if (call.in_flight && held_keys_.contains(call.ordering_key))
      still_held.insert(call.ordering_key);
  }
  held_keys_ = std::move(still_held);
  for (auto& [id, call] : calls_) {
    if (!call.in_flight && !held_keys_.contains(call.ordering_key)) transmit(call);
  }
}

void CallTable::disconnect(const std::string& problem) {
  socket_ = nullptr;
  problem_ = problem;
  for (auto& [id, call] : calls_) call.perhaps_done |= std::exchange(call.in_flight, false);
  fail_where([&](std::uint64_t, const Call& call) -> Fault {
    const bool ends = call.tries == Tries::once || (call.perhaps_done && call.unrepeatable);
    return ends ? Fault{giving_up(call)} : Fault{};
  });
}

void CallTable::answer(Reply& reply) {
  std::uint64_t id = 0;
  std::from_chars(reply.id.data(), reply.id.data() + reply.id.size(), id);
  const auto found = calls_.find(id);
  if (found == calls_.end()) return;  // It was given up.
  auto& call = found->second;
  if (!reply.error && call.ordering_key != 0) {
    auto& newest = writes_[call.ordering_key].newest_through;
    newest = std::max(newest, id);
  }
  if (!reply.error || !is_transient(reply.error->code) || call.tries == Tries::once) {
    return finish(found, reply);
  }
  call.perhaps_done |= reply.error->code == Code::timeout;
  if (call.perhaps_done && call.unrepeatable) return finish(found, reply);
  call.in_flight = false;
  call.refusal = reply.error->message;
  if (call.ordering_key != 0) held_keys_.insert(call.ordering_key);
}

void CallTable::fail_all(const Error& error) {
  sweep_.reset();
  problem_ = error.message;
  fail_where([&](std::uint64_t, const Call& call) {
    const bool unsure = error.code == Code::unavailable && (call.perhaps_done || call.in_flight);
    return Error{unsure ? Code::timeout : error.code, error.message};
  });
}

Answered CallTable::remove(Calls::iterator call) {
  const auto removed = calls_.extract(call);
  auto& gone = removed.mapped();
  const auto writes = writes_.find(gone.ordering_key);
  if (writes != writes_.end() && --writes->second.unanswered == 0) writes_.erase(writes);
  if (gone.tries != Tries::once) queue_.release(1, gone.payload_bytes);
  return std::move(gone.answered);
}

void CallTable::finish(Calls::iterator call, Reply& reply) {
  const auto answered = remove(call);
  reply.id.clear();
  answered(reply);
}

// Callbacks may add calls, so none runs while the table is being walked.
void CallTable::fail_where(const std::function<Fault(std::uint64_t, const Call&)>& verdict) {
  std::vector<std::pair<Answered, Error>> failed;
  for (auto call = calls_.begin(); call != calls_.end();) {
    const auto current = call++;
    if (auto fault = verdict(current->first, current->second)) {
      failed.emplace_back(remove(current), std::move(*fault));
    }
  }
  for (auto& [answered, error] : failed) {
    auto reply = refusal(std::move(error));
    answered(reply);
  }
}

Error CallTable::giving_up(const Call& call) const {
  auto cause = socket_ == nullptr ? problem_ : call.refusal;
  if (cause.empty())
    cause = "the node did not answer in " + std::to_string(timeout_.count()) + " ms";
  if (!call.perhaps_done && !call.in_flight) return {Code::unavailable, cause};
  return {Code::timeout,
          cause + " (the " + std::string{name_of(call.op)} + " may or may not have taken effect)"};
}

bool CallTable::is_line_moving(Instant now) {
  if (const auto received = bytes_received_(); std::exchange(received_, received) != received) {
    last_heard_ = now;
  }
  return received_ > 1 && now < last_heard_ + timeout_;
}

// While bytes arrive, a call that waits for its answer or for the login only waits for a slow line.
void CallTable::sweep_soon() {
  if (sweep_) return;
  sweep_ = reactor_.after(kSweepPeriod, [this] {
    sweep_.reset();
    const auto now = reactor_.now();
    const bool moving = is_line_moving(now);
    fail_where([&](std::uint64_t, const Call& call) {
      const bool waits_for_line = moving && (call.in_flight || socket_ == nullptr);
      return now < call.deadline || waits_for_line ? Fault{} : giving_up(call);
    });
    send_waiting();
    if (!calls_.empty()) sweep_soon();
  });
}

}  // namespace blaster::client::detail
