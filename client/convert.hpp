#pragma once

// Between the typed calls and the wire's Request and Reply. Members pair up by name.

#include <boost/preprocessor/seq/for_each.hpp>

#include "client/calls.hpp"

namespace blaster::client {
namespace detail {

template <class To, class From>
void assign(To& to, From& from) {
  if constexpr (requires { from.has_value(); }) {
    if (from) assign(to, *from);
  } else if constexpr (std::is_same_v<From, Millis>) {
    to = from.count();
  } else if constexpr (std::is_same_v<To, Millis> || std::is_same_v<To, Duration>) {
    to = Millis{from};
  } else {
    to = std::move(from);
  }
}

}  // namespace detail

#define BLASTER_CARRY(unused, owner, member) \
  if constexpr (requires { (owner).member; }) detail::assign(to.member, from.member);

// clang-format off
inline Request request_of(Request request) { return request; }

template <class Call>
Request request_of(Call from) {
  Request to;
  to.op = Call::kOp;
  BOOST_PP_SEQ_FOR_EACH(BLASTER_CARRY, from,
      (domain)(topic)(data)(content_type)(headers)(meta)(persistent)(retain)(ttl)(priority)(dedupe)
      (to)(xpath)(initial)(after)(durable)(latest)(history)(limit)(page)(kind)(queue)(queues)(job)
      (receipt)(receipts)(name)(candidate)(state)(reason)(delay)(max_attempts)(max)(wait)(lease)
      (aging)(period)(count)(replace)(force)(registry)(set)(ids)(value)(ephemeral)(where)(group)
      (ordered)(user)(connection)(session)(at)(key)(unique)(cron)(timezone)(every)(paused)(rate)
      (per)(concurrency)(backoff)(time_limit)(keep_results)(snooze)(dead)(since))
  if constexpr (requires { from.progress; }) to.job_progress = std::move(from.progress);
  return to;
}

template <class Answer>
Answer answer_of([[maybe_unused]] Reply& from) {
  Answer to{};
  BOOST_PP_SEQ_FOR_EACH(BLASTER_CARRY, to,
      (state)(route)(log)(seq)(messages)(next)(stale)(job)(jobs)(retry_in)(ready)(delayed)(leased)
      (dead)(workers)(oldest)(partitions)(max_attempts)(aging)(leader)(fence)(elected)(receipt)
      (erased)(retried)(added)(removed)(ids)(count)(items)(node)(links)(routes)(groups)(domains)
      (counters)(outboxes)(data)(content_type)(headers)(progress)(reason)(at)(blocked)(paused)(rate)
      (per)(concurrency)(backoff)(time_limit)(keep_results))
  return to;
}
// clang-format on

#undef BLASTER_CARRY

}  // namespace blaster::client
