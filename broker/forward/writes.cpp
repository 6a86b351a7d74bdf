#include "broker/forward/writes.hpp"

namespace blaster {
namespace {

Error part_too_large(std::string_view part, std::size_t bytes, std::size_t limit,
                     std::string_view setting) {
  return {Code::too_large, "`" + std::string{part} + "` has " + std::to_string(bytes) +
                               " bytes and the limit is " + std::to_string(limit) +
                               "; move some into the payload, or raise " + std::string{setting}};
}

}  // namespace

bool mark_dirty(Envelope& envelope, const Upstream& upstream, const std::string& self) {
  if (envelope.op != Op::publish) return false;
  envelope.has_mid = envelope.has_mid || upstream.hop().dirty_read;
  // These may come to nothing at the master, with no value to correct them by.
  const auto& options = envelope.xmlblaster;
  if (options && (options->configure_only || options->changes_only)) return false;
  if (!upstream.dirty_read(envelope.domain)) return false;
  envelope.dirty_at.push_back(self);
  return true;
}

Fault check_sizes(const Envelope& envelope, const Limits& limits) {
  if (envelope.meta.size() > limits.meta_bytes) {
    return part_too_large("meta", envelope.meta.size(), limits.meta_bytes, "limits/metaBytes");
  }
  std::size_t bytes = 0;
  for (const auto& header : envelope.headers) bytes += header.name.size() + header.value.size();
  if (bytes > limits.header_bytes) {
    return part_too_large("headers", bytes, limits.header_bytes, "limits/headerBytes");
  }
  return std::nullopt;
}

Reply reply_to_write(Op op, const WriteResult& outcome, const std::string& log,
                     const Names& route) {
  Reply reply;
  reply.error = outcome.error;
  if (reply.error) return reply;
  reply.state = "committed";
  if (op == Op::enqueue) reply.job = outcome.job;
  if (op != Op::publish) return reply;
  reply.route = route;
  reply.log = log;
  if (outcome.seq != 0) reply.seq = outcome.seq;
  if (outcome.time != 0) reply.time = outcome.time;
  return reply;
}

}  // namespace blaster
