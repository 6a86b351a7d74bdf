#pragma once

#include <memory>
#include <stdexcept>

#include "test/bench/load/line.hpp"
#include "test/bench/load/options.hpp"
#include "test/bench/load/traffic.hpp"

namespace blaster::bench {

// One connection that speaks some broker's protocol. Calls only append to the current frame.
// Each sender's messages must arrive whole and in order, and any refusal by the server throws.
class Client : public Line {
 public:
  Client(const Options& options, const Traffic& traffic, std::size_t port, Framing framing,
         std::string_view subprotocol = {})
      : Line{port, options.ca, framing, subprotocol}, options_{options}, traffic_{traffic} {}

  // Asks for an answer that shows that all before it was handled.
  virtual void ping() = 0;

  // To one topic, or with `wildcard` to all below it.
  virtual void subscribe(std::string_view /*topic*/, bool /*wildcard*/) { unsupported(); }
  void publish(std::uint64_t number);
  // For brokers that must be told where answers to requests go.
  virtual void await_answers() {}

  // For brokers that must be told before they store what is sent to kName, or below it.
  virtual void declare_storage() {}
  virtual void enqueue(std::string_view /*queue*/, std::uint64_t /*number*/) { unsupported(); }
  // To kName, with a `key`. One that `holds` keeps the key busy for the whole run.
  virtual void enqueue_keyed(std::uint64_t /*key*/, bool /*holds*/) { unsupported(); }
  // Takes this many more jobs from kName as they come, and reports each as done. One of several
  // workers takes whatever comes.
  virtual void work(std::size_t /*jobs*/) { unsupported(); }

  std::uint64_t awaited() const { return awaited_; }
  std::uint64_t received() const { return received_; }
  std::uint64_t finished() const { return finished_; }
  std::uint64_t sum_of_jobs() const { return sum_of_jobs_; }  // Of their numbers.

 protected:
  // These two are called once for each shape.
  virtual std::string encode_publish(const Shape& /*shape*/) const { unsupported(); }
  virtual std::string encode_payload(const Shape& shape) const { return shape.payload; }
  // For an id that a Stamp cannot fill in. A confirmed publish is in `frame_` from `at` on.
  virtual void number_publish(std::size_t /*at*/) {}

  bool confirms() const { return options_.confirmed != 0 || options_.persistent != 0; }

  // What the delivery at the front of `bytes` must be. Counts it as come.
  Stamp next_delivery(std::string_view bytes) {
    const auto number = due_number(bytes);
    count_delivery(number);
    return traffic_.stamp(number);
  }

  void append_payload(std::uint64_t number);
  void accept_job(std::string_view payload);
  // The same for the payload at the front of `bytes`. Returns its size.
  std::size_t accept_job_at(std::string_view bytes);
  void accept_message(std::string_view topic, std::string_view payload);

  [[noreturn]] void wrong_delivery(std::string_view delivery) const;
  [[noreturn]] static void unexpected(std::string_view answer);

  const Options& options_;
  const Traffic& traffic_;
  std::uint64_t awaited_ = 0;   // Answers that have yet to come.
  std::uint64_t received_ = 0;  // Messages or jobs.
  std::uint64_t finished_ = 0;  // Jobs that the server has confirmed as done.

 private:
  std::uint64_t due_number(std::string_view bytes) const {
    if (options_.members > 0) return due_in_its_share(bytes);
    return options_.senders == 1 ? received_ : due_from_its_sender(bytes);
  }
  void count_delivery(std::uint64_t number) {
    ++received_;
    least_due_ = number + 1;
    if (options_.senders > 1) ++received_from_[number % options_.senders];
  }
  std::uint64_t due_from_its_sender(std::string_view bytes) const;
  std::uint64_t due_in_its_share(std::string_view bytes) const;
  static std::uint64_t serial_in(std::string_view bytes);
  Stencil& payload_of(const Stamp& stamp);
  [[noreturn]] void unsupported() const;

  std::uint64_t sum_of_jobs_ = 0;
  // By shape, and made when first needed: an idle connection needs none.
  std::vector<Stencil> publishes_;
  std::vector<Stencil> payloads_;
  Stencil topic_{traffic_.shapes().front().topic};
  std::uint64_t least_due_ = 0;
  std::vector<std::uint64_t> received_from_ = std::vector<std::uint64_t>(options_.senders);
};

using Connect = std::unique_ptr<Client>(const Options& options, const Traffic& traffic,
                                        std::size_t port);
Connect connect_json, connect_bin, connect_http, connect_socket, connect_nats, connect_mqtt,
    connect_beanstalk, connect_exchange;

}  // namespace blaster::bench
