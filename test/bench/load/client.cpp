#include "test/bench/load/client.hpp"

#include "test/bench/load/text.hpp"

namespace blaster::bench {

void Client::publish(std::uint64_t number) {
  if (publishes_.empty()) {
    publishes_ = traffic_.stencils([&](const Shape& shape) { return encode_publish(shape); });
  }
  const auto stamp = traffic_.stamp(number);
  const auto at = frame_.size();
  publishes_[stamp.shape].append(frame_, stamp);
  if (!confirms()) return;
  number_publish(at);
  ++awaited_;
}

Stencil& Client::payload_of(const Stamp& stamp) {
  if (payloads_.empty()) {
    payloads_ = traffic_.stencils([&](const Shape& shape) { return encode_payload(shape); });
  }
  return payloads_[stamp.shape];
}

void Client::append_payload(std::uint64_t number) {
  const auto stamp = traffic_.stamp(number);
  payload_of(stamp).append(frame_, stamp);
}

void Client::accept_job(std::string_view payload) {
  if (accept_job_at(payload) != payload.size()) wrong_delivery(payload);
}

// One of several workers cannot know which job is next, so the flow checks the sum of all.
std::size_t Client::accept_job_at(std::string_view bytes) {
  const auto number = options_.workers > 1 ? serial_in(bytes) : received_;
  ++received_;
  sum_of_jobs_ += number;
  const auto stamp = traffic_.stamp(number);
  auto& payload = payload_of(stamp);
  if (!payload.begins(bytes, stamp)) wrong_delivery(bytes);
  return payload.size();
}

std::uint64_t Client::serial_in(std::string_view bytes) {
  auto rest = bytes;
  if (!take_until(rest, Traffic::kSerialKey)) unexpected(bytes);
  rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(R"(\":)")));
  return to_number(rest.substr(0, Stencil::kSerial.size()));
}

void Client::accept_message(std::string_view topic, std::string_view payload) {
  const auto stamp = next_delivery(payload);
  if (!topic_.matches(topic, stamp) || !payload_of(stamp).matches(payload, stamp)) {
    wrong_delivery(concat(topic, " ", payload));
  }
}

// A member of a group gets some of the numbers, in rising order. A serial has their last digits.
std::uint64_t Client::due_in_its_share(std::string_view bytes) const {
  constexpr std::uint64_t kSerials = 100'000'000;
  const auto ahead = (serial_in(bytes) + kSerials - least_due_ % kSerials) % kSerials;
  if (ahead > kSerials / 2) wrong_delivery(bytes);
  return least_due_ + ahead;
}

// Sender S of N sends the numbers S, S + N, S + 2N and so on. The serial says whose turn it is, and
// the check of the payload then shows whether it was that sender's next.
std::uint64_t Client::due_from_its_sender(std::string_view bytes) const {
  const auto sender = serial_in(bytes) % options_.senders;
  return received_from_[sender] * options_.senders + sender;
}

void Client::wrong_delivery(std::string_view delivery) const {
  throw std::runtime_error{
      concat("delivery ", std::to_string(received_ - 1),
             " is lost, out of order or damaged; this came: ", delivery.substr(0, 500))};
}

void Client::unexpected(std::string_view answer) {
  throw std::runtime_error{concat("the server said: ", answer.substr(0, 500))};
}

void Client::unsupported() const {
  throw std::runtime_error{"protocol " + options_.protocol + " is not used for this work"};
}

}  // namespace blaster::bench
