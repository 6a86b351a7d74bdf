#pragma once

// A record of Section::intake: for each job the steps to its queue's number and to its id, and its
// sized payload. Zeros may follow. This is the store's format.

#include "broker/domain/queues/job_slot.hpp"
#include "client/wire/binary.hpp"

namespace blaster::work {

// A job, and where in the record its payload is.
struct IntakeEntry {
  JobId id = 0;
  std::uint64_t queue = 0;
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

// `last` is what the record's previous job returned, and has a lower id.
inline IntakeEntry add_to_intake_record(ByteBuffer& record, const IntakeEntry& last, JobId id,
                                        std::uint64_t queue, std::string_view payload) {
  auto* at = record.reserve(3 * binary::kMaxVarintBytes + payload.size());
  at = binary::put_varint(at, binary::zigzag(static_cast<std::int64_t>(queue - last.queue)));
  at = binary::put_varint(at, id - last.id);
  record.end_at(binary::put_bytes(at, payload));
  return {id, queue, static_cast<std::uint32_t>(record.size() - payload.size()),
          static_cast<std::uint32_t>(payload.size())};
}

void for_each_in_intake_record(std::string_view record, auto&& visit) {
  IntakeEntry entry;
  for (binary::Input input{record}; !input.empty();) {
    entry.queue += static_cast<std::uint64_t>(binary::unzigzag(input.varint()));
    const auto id_step = input.empty() ? 0 : input.varint();
    if (id_step == 0) return;  // These are the zeros.
    entry.id += id_step;
    const auto payload = input.bytes();
    entry.offset = static_cast<std::uint32_t>(payload.data() - record.data());
    entry.size = static_cast<std::uint32_t>(payload.size());
    visit(entry);
  }
}

}  // namespace blaster::work
