#include "broker/link/ack_range.hpp"

namespace blaster {
namespace {

enum RunPart : std::uint64_t {
  kRunEchoOnly = 1,
  kRunCount = 2,
  kRunSeq = 4,
  kRunNumber = 8,
  kRunCircuit = 16,
  kRunChannels = 32,
  kRunLanding = 64,
  kRunTime = 128,
};

bool same_commit_info(const CommitInfoPtr& a, const CommitInfoPtr& b) {
  return a == b || (a && b && *a == *b);
}

}  // namespace

bool AckRange::is_continued_by(const AckRange& next) const {
  return next.circuit == circuit && next.number == number + count && next.seq == seq_after() &&
         next.time == time && next.confirms == confirms && next.channels == channels &&
         same_commit_info(next.commit_info, commit_info);
}

void AckRange::encode(std::string& out, const AckRange& last) const {
  using binary::flag;
  const auto parts = flag(!confirms, kRunEchoOnly) | flag(count != 1, kRunCount) |
                     flag(seq != last.seq_after(), kRunSeq) |
                     flag(number != last.number + last.count, kRunNumber) |
                     flag(circuit != last.circuit, kRunCircuit) |
                     flag(channels != last.channels, kRunChannels) |
                     flag(!same_commit_info(commit_info, last.commit_info), kRunLanding) |
                     flag(time != last.time, kRunTime);
  binary::put_varint(out, parts);
  if (parts & kRunCount) binary::put_varint(out, count);
  if (parts & kRunSeq) binary::put_varint(out, seq);
  if (parts & kRunNumber) binary::put_varint(out, number);
  if (parts & kRunCircuit) binary::put_varint(out, circuit);
  if (parts & kRunChannels) binary::detail::put_value(out, channels);
  if (parts & kRunLanding) binary::detail::put_value(out, *commit_info);
  if (parts & kRunTime) binary::detail::put_value(out, time);
}

void AckRange::decode_next(binary::Input& input) {
  const auto parts = input.varint();
  seq = seq_after();
  number += count;
  confirms = (parts & kRunEchoOnly) == 0;
  count = parts & kRunCount ? input.varint() : 1;
  if (parts & kRunSeq) seq = input.varint();
  if (parts & kRunNumber) number = input.varint();
  if (parts & kRunCircuit) circuit = input.varint();
  if (parts & kRunChannels) {
    channels.clear();
    binary::detail::take_value(input, channels);
  }
  if (parts & kRunLanding) {
    commit_info = std::make_shared<const CommitInfo>(binary::decode<CommitInfo>(input.bytes()));
  }
  if (parts & kRunTime) binary::detail::take_value(input, time);
  if (!commit_info || count > binary::detail::kMaxItems)
    throw binary::Malformed{"a run is not valid"};
}

}  // namespace blaster
