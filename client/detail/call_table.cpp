#include "client/detail/call_table.hpp"

#include <array>
#include <boost/container_hash/hash.hpp>
#include <charconv>
#include <random>

#include "client/wire/frames.hpp"
#include "client/wire/text.hpp"

namespace blaster::client::detail {
namespace {

constexpr Millis kSweepPeriod{200};

bool takes_dedupe(Op op) { return op == Op::publish || op == Op::send || op == Op::enqueue; }

// These have no dedupe key, and a repeat could undo what came after, or give a wrong count.
bool is_unrepeatable(Op op) {
  return op == Op::erase || op == Op::remove || op == Op::modify || op == Op::cancel ||
         op == Op::retry || op == Op::register_ids || op == Op::unregister_ids;
}

std::size_t ordering_key_of(const Request& request) {
  if (!takes_dedupe(request.op) && !is_unrepeatable(request.op)) return 0;
  auto hash = boost::hash_value(request.domain.value_or(""));
  boost::hash_combine(hash, request.to.empty() ? request.topic : request.to);
  boost::hash_combine(hash, request.queue);
  boost::hash_combine(hash, request.registry);
  return hash | 1;
}

std::string random_prefix() {
  std::random_device device;
  std::array<char, 12> bytes{};
  for (auto& byte : bytes) byte = static_cast<char>(device());
  std::string prefix;
  append_base64(prefix, {bytes.data(), bytes.size()});
  return prefix;
}

}  // namespace

CallTable::CallTable(Reactor& reactor, Millis timeout)
    : reactor_{reactor}, timeout_{timeout}, dedupe_prefix_{random_prefix()} {}

void CallTable::add(Request request, Tries tries, Answered answered) {
  request.id = std::to_string(++last_id_);
  if (takes_dedupe(request.op) && request.dedupe.empty())
    request.dedupe = dedupe_prefix_ + request.id;

  Call call{.answered = std::move(answered),
            .op = request.op,
            .tries = tries,
            .ordering_key = tries == Tries::once ? 0 : ordering_key_of(request),
            .payload_bytes = request.data ? request.data->size() : 0,
            .deadline = reactor_.now() + timeout_ + wait_of(request)};
  frames::append(call.frame, request);
  const auto added = calls_.emplace_hint(calls_.end(), last_id_, std::move(call));
  sweep_soon();
  if (socket_ != nullptr && !held_ordering_keys_.contains(added->second.ordering_key))
    transmit(added->second);
  if (socket_ == nullptr && tries == Tries::once) {
    auto reply = refusal(giving_up(added->second));
    finish(added, reply);
  }
}

// A node may hang up on a payload far past its limit, which would cost every other call its
// connection. Such a call is left for the sweep to fail.
void CallTable::transmit(Call& call) {
  if (payload_limit_ > 0 && call.payload_bytes > payload_limit_) return;
  call.in_flight = true;
  socket_->send(call.frame);
}

void CallTable::send_waiting() {
  fail_where([&](const Call& call) -> Fault {
    if (call.in_flight) return {};
    if (call.overtaken && !call.refusal.empty()) return giving_up(call);
    if (payload_limit_ == 0 || call.payload_bytes <= payload_limit_) return {};
    return Error{Code::too_large, "the payload has " + std::to_string(call.payload_bytes) +
                                      " bytes and the node takes " +
                                      std::to_string(payload_limit_) +
                                      "; send less, or raise limits/messageBytes"};
  });
  if (socket_ == nullptr) return;
  std::unordered_set<std::size_t> still_held;
  for (const auto& [id, call] : calls_) {
    if (call.in_flight && held_ordering_keys_.contains(call.ordering_key))
      still_held.insert(call.ordering_key);
  }
  held_ordering_keys_ = std::move(still_held);
  for (auto& [id, call] : calls_) {
    if (!call.in_flight && !held_ordering_keys_.contains(call.ordering_key)) transmit(call);
  }
}

void CallTable::disconnect(const std::string& problem) {
  socket_ = nullptr;
  problem_ = problem;
  for (auto& [id, call] : calls_) call.perhaps_done |= std::exchange(call.in_flight, false);
  fail_where([&](const Call& call) -> Fault {
    const bool ends = call.tries == Tries::once || (call.perhaps_done && is_unrepeatable(call.op));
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
    for (auto earlier = calls_.begin(); earlier != found; ++earlier) {
      earlier->second.overtaken |= earlier->second.ordering_key == call.ordering_key;
    }
  }
  if (!reply.error || !is_transient(reply.error->code) || call.tries == Tries::once) {
    return finish(found, reply);
  }
  call.perhaps_done |= reply.error->code == Code::timeout;
  if (call.perhaps_done && is_unrepeatable(call.op)) return finish(found, reply);
  call.in_flight = false;
  call.refusal = reply.error->message;
  if (call.ordering_key != 0) held_ordering_keys_.insert(call.ordering_key);
}

void CallTable::fail_all(const Error& error) {
  sweep_.reset();
  fail_where([&](const Call& call) {
    const bool unsure = error.code == Code::unavailable && (call.perhaps_done || call.in_flight);
    return Error{unsure ? Code::timeout : error.code, error.message};
  });
}

void CallTable::finish(Calls::iterator call, Reply& reply) {
  const auto answered = std::move(call->second.answered);
  calls_.erase(call);
  reply.id.clear();
  answered(reply);
}

// Callbacks may add calls, so none runs while the table is being walked.
void CallTable::fail_where(const std::function<Fault(const Call&)>& verdict) {
  std::vector<std::pair<Answered, Error>> failed;
  for (auto call = calls_.begin(); call != calls_.end();) {
    auto fault = verdict(call->second);
    if (fault) failed.emplace_back(std::move(call->second.answered), std::move(*fault));
    call = fault ? calls_.erase(call) : std::next(call);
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

void CallTable::sweep_soon() {
  if (sweep_) return;
  sweep_ = reactor_.after(kSweepPeriod, [this] {
    sweep_.reset();
    const auto now = reactor_.now();
    fail_where([&](const Call& call) { return now < call.deadline ? Fault{} : giving_up(call); });
    send_waiting();
    if (!calls_.empty()) sweep_soon();
  });
}

}  // namespace blaster::client::detail
