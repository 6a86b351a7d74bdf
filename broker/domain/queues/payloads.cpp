#include "broker/domain/queues/payloads.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kGenerationBytes = 2 * kMiB;
constexpr std::size_t kCacheEntryBytes = 96;
constexpr Millis kGenerationTime{1000};
constexpr char kAliasSuffix = 'a';
constexpr char kFailureSuffix = 'n';

}  // namespace

void Payloads::put(const Queue& queue, JobSlot& slot, const Payload& payload) {
  ahead_.take(slot.id);
  std::string record;
  record.reserve(payload.data.size() + 8);
  binary::encode(record, payload);
  slot.large = record.size() > kLargePayloadBytes;
  if (record.size() < kGenerationBytes) {
    young_bytes_ += record.size() + kCacheEntryBytes;
    young_.insert_or_assign(slot.id, record);
    if (young_bytes_ > kGenerationBytes) age_cache();
    if (!aging_.armed()) aging_.after(kGenerationTime);
  }
  context_.journal.put(key(queue, slot.id), std::move(record));
}

Result<Payload> Payloads::take(const Queue& queue, JobId id) try {
  auto record = take_cached(id);
  if (!record) record = context_.journal.get(key(queue, id));
  if (!record) throw Damaged{"its record is missing"};
  return binary::decode<Payload>(*record);
} catch (const std::runtime_error& damage) {
  report(queue, damage);
  return Error{Code::conflict,
               fmt::format("the job's stored payload is damaged ({}); cancel the job and "
                           "enqueue it again",
                           damage.what())};
}

Result<Payload> Payloads::take_best(const Queue& queue, JobId id) {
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

void Payloads::put_further_alias(const Queue& queue, JobSlot& slot, const WriteId& write_id) {
  put_alias(queue, slot.id, write_id);
  const auto place = numbered(key(queue, slot.id) + kAliasSuffix, write_id.stream);
  context_.journal.put(numbered(place, write_id.number), alias_key(queue, write_id));
  slot.annotated = true;
}

std::optional<JobId> Payloads::find_alias(const Queue& queue, const WriteId& write_id) const {
  const auto record = context_.journal.get(alias_key(queue, write_id));
  if (!record) return std::nullopt;
  return number_of(*record);
}

void Payloads::erase_annotations(const Queue& queue, JobSlot& slot) {
  if (!std::exchange(slot.annotated, false)) return;
  Names doomed{key(queue, slot.id) + kFailureSuffix};
  try {
    const auto aliases = starting_with(key(queue, slot.id) + kAliasSuffix);
    context_.journal.for_each(aliases, [&](std::string_view own, std::string_view alias) {
      doomed.emplace_back(own);
      doomed.emplace_back(alias);
    });
  } catch (const Damaged& damage) {
    report(queue, damage);
  }
  for (auto& record : doomed) context_.journal.erase(std::move(record));
}

void Payloads::discard(const Queue& queue, JobSlot& slot, const WriteId& write_id) {
  take_cached(slot.id);
  erase_annotations(queue, slot);
  if (write_id.stream != 0) context_.journal.erase(alias_key(queue, write_id));
  if (slot.large) context_.journal.erase(key(queue, slot.id));
}

void Payloads::report(const Queue& queue, const std::exception& damage) const {
  context_.loop.log(Severity::error,
                    fmt::format("a job of '{}' in domain '{}' is damaged and is not served: {}",
                                queue.name(), context_.id.name, damage.what()));
}

}  // namespace blaster::work
