#include "broker/link/ack_range.hpp"

namespace blaster {
namespace {

enum RangePart : std::uint64_t {
  kRangeEchoOnly = 1,
  kRangeCount = 2,
  kRangeSeq = 4,
  kRangeNumber = 8,
  kRangeCircuit = 16,
  kRangeChannels = 32,
  kRangeCommitInfo = 64,
  kRangeTime = 128,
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
  const auto parts = flag(!confirms, kRangeEchoOnly) | flag(count != 1, kRangeCount) |
                     flag(seq != last.seq_after(), kRangeSeq) |
                     flag(number != last.number + last.count, kRangeNumber) |
                     flag(circuit != last.circuit, kRangeCircuit) |
                     flag(channels != last.channels, kRangeChannels) |
                     flag(!same_commit_info(commit_info, last.commit_info), kRangeCommitInfo) |
                     flag(time != last.time, kRangeTime);
  binary::put_varint(out, parts);
  if (parts & kRangeCount) binary::put_varint(out, count);
  if (parts & kRangeSeq) binary::put_varint(out, seq);
  if (parts & kRangeNumber) binary::put_varint(out, number);
  if (parts & kRangeCircuit) binary::put_varint(out, circuit);
  if (parts & kRangeChannels) binary::detail::put_value(out, channels);
  if (parts & kRangeCommitInfo) binary::detail::put_value(out, *commit_info);
  if (parts & kRangeTime) binary::detail::put_value(out, time);
}

void AckRange::decode_next(binary::Input& input) {
  const auto parts = input.varint();
  seq = seq_after();
  number += count;
  confirms = (parts & kRangeEchoOnly) == 0;
  count = parts & kRangeCount ? input.varint() : 1;
  if (parts & kRangeSeq) seq = input.varint();
  if (parts & kRangeNumber) number = input.varint();
  if (parts & kRangeCircuit) circuit = input.varint();
  if (parts & kRangeChannels) {
    channels.clear();
    binary::detail::take_value(input, channels);
  }
  if (parts & kRangeCommitInfo) {
    commit_info = std::make_shared<const CommitInfo>(binary::decode<CommitInfo>(input.bytes()));
  }
  if (parts & kRangeTime) binary::detail::take_value(input, time);
  if (!commit_info || count > binary::detail::kMaxItems) {
    throw binary::Malformed{"a range is not valid"};
  }
}

}  // namespace blaster
