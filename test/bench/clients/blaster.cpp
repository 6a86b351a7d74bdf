#include <deque>
#include <thread>

#include "client/client.hpp"
#include "test/bench/clients/library.hpp"

namespace blaster::bench_clients {
namespace {

class BlasterUnconfirmed : public Publisher {
 public:
  explicit BlasterUnconfirmed(const std::string& url) : client_{{.urls = {url}}} {}

  void publish(const std::string& topic, const std::string& payload) override {
    message_.topic = topic;
    message_.data = payload;
    client_.publish_unconfirmed(message_);
  }

  void finish() override { client_.flush(); }

 private:
  client::Client client_;
  client::UnconfirmedPublish message_;
};

class BlasterConfirmed : public Publisher {
 public:
  explicit BlasterConfirmed(const std::string& url) : client_{{.urls = {url}}} {}

  void publish(const std::string& topic, const std::string& payload) override {
    if (answers_.size() == kConfirmedInFlight) await_oldest();
    answers_.push_back(
        client_.start(client::Publish{.topic = topic, .data = payload, .persistent = false}));
  }

  void finish() override {
    while (!answers_.empty()) await_oldest();
  }

 private:
  void await_oldest() {
    answers_.front().get();
    answers_.pop_front();
  }

  client::Client client_;
  std::deque<std::future<client::Published>> answers_;
};

class BlasterSubscriber : public Subscriber {
 public:
  BlasterSubscriber(const std::string& url, Receive receive)
      : client_{{.urls = {url}}},
        events_{client_.subscribe(client::Subscribe{.domain = "", .topic = "bench/#"})},
        receive_{std::move(receive)},
        thread_{[this](const std::stop_token& stop) { run(stop); }} {}

 private:
  void run(const std::stop_token& stop) {
    try {
      while (const auto event = events_.next(std::chrono::hours{1}, stop)) {
        receive_(event->topic, event->data);
      }
    } catch (const client::Failure& failure) {
      fail_run(failure.what());
    }
  }

  client::Client client_;
  client::Subscription events_;
  Receive receive_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Publisher> blaster_publisher(const std::string& url, bool confirmed) {
  if (confirmed) return std::make_unique<BlasterConfirmed>(url);
  return std::make_unique<BlasterUnconfirmed>(url);
}

std::unique_ptr<Subscriber> blaster_subscriber(const std::string& url,
                                               Subscriber::Receive receive) {
  return std::make_unique<BlasterSubscriber>(url, std::move(receive));
}

}  // namespace blaster::bench_clients
