#pragma once

#include "broker/gateway/xmlblaster/foreign/interests.hpp"

namespace blaster::xmlblaster {

// Makes this node's forwarded writes and calls at an xmlBlaster node, and brings back the answers.
class ForeignRequests final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::call, FrameKind::write, FrameKind::forget,
                                      FrameKind::open_circuit, FrameKind::close_circuit};
  ForeignRequests(ForeignState& state, Link& link) : state_{state}, link_{link} {}

 private:
  struct ForeignCircuit {
    std::uint64_t stream = 0;
    std::deque<Slice> writes;  // The outbox's window bounds them.
    bool busy = false;
  };

  void receive(FrameKind kind, binary::Input body) override;

  void forward_next(std::uint64_t circuit);
  void publish(std::uint64_t circuit, const Slice& write);
  void published(std::uint64_t circuit, const Slice& write, const Result<std::string_view>& body);
  void confirm(std::uint64_t circuit, const Slice& write, WriteResult result);

  void take_call(const Call& call);
  void get(const Call& call);
  void erase(const Call& call);
  void answer(std::uint64_t call, const Reply& reply);

  ForeignState& state_;
  Link& link_;
  MessageDecoder decoder_;
  std::map<std::uint64_t, ForeignCircuit> circuits_;
  std::size_t open_calls_ = 0;
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
