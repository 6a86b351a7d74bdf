#pragma once

#include "broker/link/frames.hpp"

namespace blaster {

// The master's word on consecutive writes of one circuit. It confirms them and stands in for their
// echo: the node below still holds them, so it can put them into its own mirrors. Like messages, a
// range is written as its difference from the last, which in a steady flow is one byte.
struct AckRange {
  std::uint64_t circuit = 0;
  std::uint64_t number = 0;
  std::uint64_t count = 0;
  Seq seq = 0;  // Of the first; 0 if they have none.
  std::int64_t time = 0;
  bool confirms = false;                // Else it is an echo alone.
  std::vector<std::uint64_t> channels;  // Where the echo goes.
  CommitInfoPtr commit_info;

  Seq seq_after() const { return seq == 0 ? 0 : seq + count; }
  bool is_continued_by(const AckRange& next) const;

  void encode(std::string& out, const AckRange& last) const;
  // Turns the last range into the next. Throws binary::Malformed.
  void decode_next(binary::Input& input);
};

}  // namespace blaster
