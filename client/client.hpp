#pragma once

// The blocking client.
//
//   Client client{{.urls = {"ws://127.0.0.1:3412"}}};
//   auto scores = client.subscribe(Subscribe{.topic = "scores/#"});
//   client.call(Publish{.topic = "scores/final", .data = "3:0"});
//   std::cout << scores.next().data;

#include <future>
#include <memory>
#include <stop_token>

#include "client/convert.hpp"

namespace blaster::client {

namespace detail {
class Stream;
class LeaseRenewer;
}  // namespace detail

// The events of a subscription or an inbox. It carries on across lost connections, giving each
// message of a subscription once, or else a `gap`.
class Subscription {
 public:
  explicit Subscription(std::shared_ptr<detail::Stream> stream) : stream_{std::move(stream)} {}
  Subscription(Subscription&&) = default;
  ~Subscription();

  // Both throw Failure once the subscription has ended and all its events are taken.
  Event next();
  std::optional<Event> next(Millis timeout, const std::stop_token& stop = {});

  // For a durable subscription: this event and all before it are handled. Does not wait.
  void ack(const Event& event);

  // Waits until the acks are confirmed. `drop` also deletes a durable subscription's position.
  void close(bool drop = false);

 private:
  bool take(Event& event, Millis timeout, const std::stop_token& stop);

  std::shared_ptr<detail::Stream> stream_;
};

// A job or a leadership, extended in the background for as long as this object lives.
class Lease {
 public:
  explicit Lease(std::shared_ptr<detail::LeaseRenewer> renewer) : renewer_{std::move(renewer)} {}
  Lease(Lease&&) = default;
  ~Lease();

  // True for good once someone else may hold it: the connection broke, or time ran out.
  bool lost() const;
  // True once that is certain, as the node has refused to extend it.
  bool refused() const;
  // Goes to the node soon, with an extension. Text must be UTF-8, of up to 1 KiB.
  void report(Scalar progress) const;

 private:
  std::shared_ptr<detail::LeaseRenewer> renewer_;
};

// One connection, kept up by a thread of its own. Any thread may call; failures throw Failure.
class Client {
 public:
  // Returns once a node has answered, unless `wait_for_node` is set.
  explicit Client(const Options& options = {});
  // Waits for the answers to calls that were started, and for the node to read all publishes.
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  template <class Call>
  typename Call::Answer call(Call call) {
    return start(std::move(call)).get();
  }
  Reply call(Request request) { return start(std::move(request)).get(); }

  // Sends without waiting for the answer, so calls can be pipelined. Blocks only while `max_calls`
  // or `max_call_bytes` are used up.
  template <class Call>
  std::future<typename Call::Answer> start(Call call) {
    using Answer = typename Call::Answer;
    return submit_for<Answer>(request_of(std::move(call)), answer_of<Answer>);
  }
  std::future<Reply> start(Request request) {
    return submit_for<Reply>(std::move(request), [](Reply& reply) { return std::move(reply); });
  }

  // Publishes to memory, at most once and with no answer. Blocks as `start` does: until the node
  // has read it, each counts as a call.
  void publish_unconfirmed(const UnconfirmedPublish& publish);
  // Waits until the node has read all unconfirmed publishes so far. Throws Failure if any since the
  // last flush was refused, or may have been lost.
  void flush();

  // Takes a Subscribe or an Inbox, or a Request of those ops or of `worker`.
  template <class Call>
  Subscription subscribe(Call call) {
    return open(request_of(std::move(call)));
  }

  struct Acquired {
    Reply reply;
    std::optional<Lease> lease;  // Empty if there was no job, or another candidate leads.
  };
  // A `pull` of one job or an `elect`, whose lease is then kept. It is tried just once, on the
  // present connection.
  Acquired acquire(Request request);

  // What the node last said that it takes.
  std::size_t max_payload_bytes();

  // Fails all that is unanswered, and ends the subscriptions.
  void close();

 private:
  template <class Answer, class Convert>
  std::future<Answer> submit_for(Request&& request, Convert convert) {
    auto promise = std::make_shared<std::promise<Answer>>();
    auto answer = promise->get_future();
    submit(std::move(request), [promise = std::move(promise), convert](Reply& reply) {
      if (!reply.error) return promise->set_value(convert(reply));
      promise->set_exception(std::make_exception_ptr(Failure{*reply.error}));
    });
    return answer;
  }

  void submit(Request&& request, std::function<void(Reply&)> answered);
  Subscription open(Request request);

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// One request, tried once, with no lasting connection: a lease that it takes outlives the caller.
Reply call_over_http(const Options& options, const Request& request);

// Fetches a copy of a node's store, piece by piece. Throws Failure unless all of it came.
void fetch_backup(const Options& options, const std::function<void(std::string_view)>& write);

}  // namespace blaster::client
