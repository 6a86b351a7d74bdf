#include "broker/domain/queues/payloads.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "client/wire/json_string.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kGenerationBytes = 2 * kMiB;
constexpr std::size_t kCacheEntryBytes = 96;
constexpr Millis kGenerationTime{1000};
constexpr char kAliasSuffix = 'a';
constexpr char kAliasCountSuffix = 'c';
constexpr char kFailureSuffix = 'n';
constexpr char kAskedSuffix = 'r';
constexpr std::uint64_t kMostFurtherAliases = 1000;

// Whether a job that joins the queue now is likely to be finished within a moment.
bool keeps_up(const Queue& queue, const JobSlot& slot, Time now) {
  constexpr Time kLately = 1000;
  constexpr std::size_t kShortBacklog = 2048;
  const auto behind_keys = slot.key != 0 ? queue.jobs.count(State::blocked) : 0;
  return slot.due() && queue.pulled != 0 && now - queue.pulled < kLately &&
         queue.jobs.count(State::ready) + behind_keys < kShortBacklog;
}

std::string encoded(const auto& payload, JobSlot& slot) {
  std::string record;
  record.reserve(payload.data.size() + 8);
  binary::encode(record, payload);
  slot.large = record.size() > kLargePayloadBytes;
  return record;
}

Payload plain_payload(std::string_view record) {
  auto payload = binary::decode<Payload>(record);
  if (std::exchange(payload.escaped, false)) {
    ByteBuffer plain;
    json::unescape(plain, payload.data);
    payload.data = plain.view();
  }
  return payload;
}

}  // namespace

void Payloads::add(const Queue& queue, JobSlot& slot, PayloadView payload) {
  if (payload.data.size() + payload.headers.size() <= Intake::kLongestPayload &&
      keeps_up(queue, slot, queue_state_.now())) {
    encoded_.clear();
    binary::encode(encoded_, payload);
    slot.large = encoded_.size() > kLargePayloadBytes;
    return intake_.add(queue, slot.id, encoded_);
  }
  if (std::exchange(payload.escaped, false)) {
    json::unescape(unescaped_, payload.data);
    payload.data = unescaped_.view();
  }
  put_record(queue, slot.id, encoded(payload, slot));
  unescaped_.clear();
}

void Payloads::put(const Queue& queue, JobSlot& slot, const Payload& payload) {
  intake_.evict(slot.id);
  take_cached(slot.id);
  put_record(queue, slot.id, encoded(payload, slot));
}

void Payloads::put_record(const Queue& queue, JobId id, std::string record) {
  if (record.size() < kGenerationBytes) {
    young_bytes_ += record.size() + kCacheEntryBytes;
    young_.insert_or_assign(id, record);
    if (young_bytes_ > kGenerationBytes) age_cache();
    if (!aging_.armed()) aging_.after(kGenerationTime);
  }
  context_.journal.put(key(queue, id), std::move(record));
}

Result<Payload> Payloads::take(const Queue& queue, JobId id) {
  if (const auto record = intake_.find(id)) return decode(queue, id, record);
  return decode(queue, id, take_cached(id));
}

Result<Payload> Payloads::read(const Queue& queue, JobId id) const {
  for (const auto* generation : {&young_, &old_}) {
    if (const auto* record = find_or_null(*generation, id)) return decode(queue, id, *record);
  }
  return decode(queue, id, intake_.find(id));
}

Result<Payload> Payloads::decode(const Queue& queue, JobId id,
                                 std::optional<std::string_view> cached) const try {
  if (cached) return plain_payload(*cached);
  const auto record = context_.journal.get(key(queue, id));
  if (!record) throw Damaged{"its record is missing"};
  return plain_payload(*record);
} catch (const std::runtime_error& damage) {
  report(queue, damage);
  return Error{Code::conflict,
               fmt::format("the job's stored payload is damaged ({}); cancel the job and "
                           "enqueue it again",
                           damage.what())};
}

Result<Payload> Payloads::take_best(const Queue& queue, JobId id, bool escaped) {
  if (const auto record = intake_.find(id)) {
    return escaped ? binary::decode<Payload>(*record) : plain_payload(*record);
  }
  const bool recent = young_.contains(id) || old_.contains(id);
  auto payload = take(queue, id);
  if (payload && !recent) ahead_.follow(queue, payload->data.size() + bytes_of(payload->headers));
  return payload;
}

std::optional<std::string> Payloads::take_cached(JobId id) {
  auto fetched = ahead_.take(id);
  if (auto node = young_.extract(id)) {
    young_bytes_ -= node.mapped().size() + kCacheEntryBytes;
    return std::move(node.mapped());
  }
  if (auto node = old_.extract(id)) return std::move(node.mapped());
  return fetched;
}

void Payloads::age_cache() {
  old_ = std::exchange(young_, {});
  young_bytes_ = 0;
  if (!old_.empty()) aging_.after(kGenerationTime);
}

void Payloads::put_failure(const Queue& queue, JobSlot& slot, const FailureReason& failure) {
  context_.journal.put(key(queue, slot.id) + kFailureSuffix, binary::encode(failure));
  slot.annotated = true;
}

FailureReason Payloads::failure(const Queue& queue, const JobSlot& slot) const {
  if (!slot.annotated) return {};
  try {
    const auto record = context_.journal.get(key(queue, slot.id) + kFailureSuffix);
    return record ? binary::decode<FailureReason>(*record) : FailureReason{};
  } catch (const Damaged& damage) {
    report(queue, damage);
    return {0, false, "the stored reason is damaged"};
  }
}

void Payloads::put_asked(const Queue& queue, JobSlot& slot) {
  context_.journal.put(key(queue, slot.id) + kAskedSuffix, "");
  slot.annotated = true;
}

bool Payloads::asked(const Queue& queue, const JobSlot& slot) const try {
  return slot.annotated && context_.journal.get(key(queue, slot.id) + kAskedSuffix);
} catch (const Damaged&) {
  return true;
}

bool Payloads::put_further_alias(const Queue& queue, JobSlot& slot, const WriteId& write_id) {
  auto counter = key(queue, slot.id) + kAliasCountSuffix;
  const auto stored = slot.annotated ? context_.journal.get(counter) : std::nullopt;
  const auto count = stored ? number_of(*stored) : 0;
  if (count == kMostFurtherAliases) return false;
  context_.journal.put(std::move(counter), numbered("", count + 1));
  put_alias(queue, slot.id, write_id);
  const auto place = numbered(key(queue, slot.id) + kAliasSuffix, write_id.stream);
  context_.journal.put(numbered(place, write_id.number), alias_key(queue, write_id));
  slot.annotated = true;
  return true;
}

std::optional<JobId> Payloads::find_alias(const Queue& queue, const WriteId& write_id) const {
  const auto record = context_.journal.get(alias_key(queue, write_id));
  if (!record) return std::nullopt;
  return number_of(*record);
}

bool Payloads::has_aliases(const Queue& queue) const try {
  return context_.journal.first_key(keys_.all(Section::aliases, queue.number)).has_value();
} catch (const Damaged&) {
  return true;
}

Names Payloads::erase_annotations(const Queue& queue, JobSlot& slot) {
  if (!std::exchange(slot.annotated, false)) return {};
  const auto job = key(queue, slot.id);
  Names doomed{job + kFailureSuffix, job + kAskedSuffix};
  Names aliases;
  try {
    context_.journal.for_each(starting_with(job + kAliasSuffix), [&](auto own, auto alias) {
      doomed.emplace_back(own);
      aliases.emplace_back(alias);
    });
  } catch (const Damaged& damage) {
    report(queue, damage);
  }
  if (!aliases.empty()) doomed.push_back(job + kAliasCountSuffix);
  for (auto& record : doomed) context_.journal.erase(std::move(record));
  return aliases;
}

Names Payloads::discard(const Queue& queue, JobSlot& slot, const WriteId& write_id) {
  if (!intake_.release(slot.id)) {
    take_cached(slot.id);
    if (slot.large) context_.journal.erase(key(queue, slot.id));
  }
  auto aliases = erase_annotations(queue, slot);
  if (write_id.stream != 0) aliases.push_back(alias_key(queue, write_id));
  return aliases;
}

void Payloads::erase_aliases(Names keys) {
  for (auto& alias : keys) context_.journal.erase(std::move(alias));
}

void Payloads::report(const Queue& queue, const std::exception& damage) const {
  context_.loop.log(Severity::error,
                    fmt::format("a job of '{}' in domain '{}' is damaged and is not served: {}",
                                queue.name(), context_.id.name, damage.what()));
}

}  // namespace blaster::work
