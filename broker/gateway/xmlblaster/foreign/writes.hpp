#pragma once

#include <absl/container/flat_hash_set.h>

#include "broker/gateway/xmlblaster/foreign/state.hpp"
#include "broker/link/link.hpp"
#include "broker/link/message_codec.hpp"

namespace blaster::xmlblaster {

// Publishes this node's forwarded writes at an xmlBlaster node, and brings back the results. Each
// stream has one call under way, which may hold many writes.
//
// That node notices no repeats, and does not say how far a failed call has got. So a call's writes
// are noted before it is made, and after a failure are looked for in their topics' histories.
class ForeignWrites final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::write, FrameKind::forget, FrameKind::open_circuit,
                                      FrameKind::close_circuit};
  ForeignWrites(ForeignState& state, Link& link) : state_{state}, link_{link} {}

 private:
  struct ForeignCircuit {
    std::uint64_t stream = 0;
    std::deque<Slice> writes;  // Each of one, until it is confirmed. The outbox bounds them.
  };
  using Timestamps = std::map<std::uint64_t, std::int64_t>;  // rcvTimestamps, by a write's number.

  void receive(FrameKind kind, binary::Input body) override;
  ForeignStream& stream_of(std::uint64_t id);
  void save(std::uint64_t stream);

  void forward_all();
  void forward(std::uint64_t circuit, const Timestamps& received);
  void carry_on(std::uint64_t stream, const Timestamps& received);
  std::optional<WriteResult> settle(const Slice& write, const Timestamps& received);
  void echo(const Slice& write);
  void confirm(std::uint64_t circuit, const Slice& write, WriteResult result);

  bool may_share_a_call(const Slice& write) const;
  std::vector<Slice> next_call(const ForeignCircuit& circuit) const;
  void publish(std::uint64_t stream, std::vector<Slice> writes);
  void erase_behind(std::uint64_t stream, const Slice& write);
  void take_answer(std::uint64_t stream, const std::vector<Slice>& writes,
                   const Result<std::string_view>& body);
  void look_for_unanswered(std::uint64_t stream);

  ForeignState& state_;
  Link& link_;
  MessageDecoder decoder_;
  std::map<std::uint64_t, ForeignCircuit> circuits_;
  std::set<std::uint64_t> busy_;  // Streams.
  // Hashes of the topics that have taken a publish, and so are unlikely to refuse the next.
  absl::flat_hash_set<std::uint64_t> accepting_;
  Timer gathering_{state_.context.loop, [this] { forward_all(); }};  // A turn's writes go together.
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
