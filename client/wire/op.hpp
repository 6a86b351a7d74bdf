#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "client/wire/error.hpp"

namespace blaster {

// The numbers are stored and sent: append only.
enum class Op : std::uint8_t {
  hello,
  ping,
  status,
  list,
  remove,  // `delete`
  publish,
  subscribe,
  unsubscribe,
  ack,
  get,
  erase,
  send,
  inbox,
  enqueue,
  modify,
  cancel,
  worker,
  pull,
  done,
  fail,
  extend,
  stats,
  peek,
  retry,
  configure,
  buckets,
  elect,
  register_ids,    // `register`
  unregister_ids,  // `unregister`
  query,
  request,
  reply,
  schedule,
  unschedule,
  result,
  purge,
  disconnect,

  // Between nodes only; a client that sends one gets `bad_request`.
  read_log = 64,
  open_durable,
  drop_durable,
  work_notice,  // WorkFields::notice says which.
  keep_values,  // WorkFields::notice is a PresenceReport.
  // The reply's `state` is `consumable` or `configured` if the topic has rules; see TopicRules.
  describe_topic,
};

constexpr bool is_internal(Op op) { return op >= Op::read_log; }

// The names that the protocol uses.
std::string_view name_of(Op op);
std::string_view name_of(Code code);
std::optional<Op> op_named(std::string_view name);  // Public ops only.
std::optional<Code> code_named(std::string_view name);

}  // namespace blaster
