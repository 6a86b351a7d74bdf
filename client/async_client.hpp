#pragma once

// The client for programs that run Asio. It behaves like the blocking one, but errors are values:
// every operation takes a completion token and completes with a Result.
//
//   client.async_call(Publish{.topic = "a", .data = "1"}, [](Result<Published> published) { ... });

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <memory>

#include "client/convert.hpp"

namespace blaster::client {
namespace detail {

class Engine;
class Stream;

template <class T>
using Completion = std::function<void(Result<T>)>;

// Turns `begin`, which calls a Completion from any thread, into an Asio operation.
template <class T, class Token, class Begin>
auto initiate(const boost::asio::any_io_executor& executor, Token&& token, Begin begin) {
  auto initiation = [executor](auto handler, Begin operation) {
    auto work = boost::asio::make_work_guard(handler, executor);
    // A handler need not be copyable, and a std::function's target must be.
    auto waiting = std::make_shared<std::pair<decltype(handler), decltype(work)>>(
        std::move(handler), std::move(work));
    operation([waiting](Result<T> result) {
      auto guard = std::move(waiting->second);
      boost::asio::post(guard.get_executor(),
                        [call = std::move(waiting->first), result = std::move(result)]() mutable {
                          std::move(call)(std::move(result));
                        });
    });
  };
  return boost::asio::async_initiate<Token, void(Result<T>)>(initiation, token, std::move(begin));
}

}  // namespace detail

// See Subscription. Copies share the one subscription, which ends with the last of them.
class AsyncSubscription {
 public:
  AsyncSubscription(boost::asio::any_io_executor executor,
                    const std::shared_ptr<detail::Stream>& stream);

  // Completes with Result<Event>: an error once the subscription has ended.
  template <class Token>
  auto async_next(Token&& token) {
    return detail::initiate<Event>(executor_, std::forward<Token>(token),
                                   [self = *this](auto done) { self.next(std::move(done)); });
  }

  void ack(const Event& event) const;

  // Completes with Result<Ok> once the acks are confirmed.
  template <class Token>
  auto async_close(bool drop, Token&& token) {
    return detail::initiate<Ok>(
        executor_, std::forward<Token>(token),
        [self = *this, drop](auto done) { self.close(drop, std::move(done)); });
  }

 private:
  void next(detail::Completion<Event> done) const;
  void close(bool drop, detail::Completion<Ok> done) const;

  boost::asio::any_io_executor executor_;
  std::shared_ptr<detail::Stream> stream_;
};

// Connects as soon as the executor runs, and keeps it busy until closed or destroyed. Any thread
// may call. Past `max_calls` or `max_call_bytes`, calls complete with `full`.
class AsyncClient {
 public:
  // Throws Failure if the options cannot be used: a malformed URL, say.
  explicit AsyncClient(const boost::asio::any_io_executor& executor, const Options& options = {});
  ~AsyncClient() { close(); }
  AsyncClient(const AsyncClient&) = delete;
  AsyncClient& operator=(const AsyncClient&) = delete;

  // Completes with Result<Call::Answer>.
  template <class Call, class Token>
  auto async_call(Call call, Token&& token) {
    using Answer = typename Call::Answer;
    auto begin = [this, request = request_of(std::move(call))](auto done) mutable {
      submit(std::move(request), [done = std::move(done)](Reply& reply) {
        reply.error ? done(std::move(*reply.error)) : done(answer_of<Answer>(reply));
      });
    };
    return detail::initiate<Answer>(executor_, std::forward<Token>(token), std::move(begin));
  }

  // Publishes to memory, at most once and with no answer. Until the node has read it, each counts
  // as a call; after `full`, wait for `async_flush`.
  [[nodiscard]] Fault publish_unconfirmed(const UnconfirmedPublish& publish);

  // Completes with Result<Ok> once the node has read all unconfirmed publishes so far: an error if
  // any since the last flush was refused, or may have been lost.
  template <class Token>
  auto async_flush(Token&& token) {
    return detail::initiate<Ok>(executor_, std::forward<Token>(token),
                                [this](auto done) { flush(std::move(done)); });
  }

  // Takes a Subscribe or an Inbox. Completes with Result<AsyncSubscription>.
  template <class Call, class Token>
  auto async_subscribe(Call call, Token&& token) {
    auto begin = [this, request = request_of(std::move(call))](auto done) mutable {
      open(std::move(request), std::move(done));
    };
    return detail::initiate<AsyncSubscription>(executor_, std::forward<Token>(token),
                                               std::move(begin));
  }

  // Fails all that is unanswered, and ends the subscriptions.
  void close();

 private:
  void submit(Request request, std::function<void(Reply&)> done);
  void flush(detail::Completion<Ok> done);
  void open(Request request, detail::Completion<AsyncSubscription> done);

  boost::asio::any_io_executor executor_;
  std::shared_ptr<detail::Engine> engine_;
};

}  // namespace blaster::client
