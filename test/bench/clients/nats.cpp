#include <nats/nats.h>

#include <stdexcept>

#include "test/bench/clients/library.hpp"

namespace blaster::bench_clients {
namespace {

constexpr std::int64_t kNatsTimeoutMillis = 30'000;

void check(natsStatus status) {
  if (status != NATS_OK) throw std::runtime_error{natsStatus_GetText(status)};
}

using NatsConnection = std::unique_ptr<natsConnection, decltype(&natsConnection_Destroy)>;

NatsConnection connect_to_nats(const std::string& url) {
  natsConnection* connection = nullptr;
  check(natsConnection_ConnectTo(&connection, url.c_str()));
  return {connection, natsConnection_Destroy};
}

class NatsCore : public Publisher {
 public:
  explicit NatsCore(const std::string& url) : connection_{connect_to_nats(url)} {}

  void publish(const std::string& topic, const std::string& payload) override {
    check(natsConnection_Publish(connection_.get(), topic.c_str(), payload.data(),
                                 static_cast<int>(payload.size())));
  }

  void finish() override { check(natsConnection_Flush(connection_.get())); }

 private:
  NatsConnection connection_;
};

// Its publishes carry no message id, so unlike Blaster's they cannot safely be sent again.
class NatsJetStream : public Publisher {
 public:
  explicit NatsJetStream(const std::string& url) : connection_{connect_to_nats(url)} {
    jsOptions options;
    check(jsOptions_Init(&options));
    options.PublishAsync.MaxPending = kConfirmedInFlight;
    options.PublishAsync.StallWait = kNatsTimeoutMillis;
    options.PublishAsync.ErrHandler = [](jsCtx*, jsPubAckErr* error, void*) {
      fail_run(std::string{"JetStream refused a publish: "} + natsStatus_GetText(error->Err));
    };
    jsCtx* context = nullptr;
    check(natsConnection_JetStream(&context, connection_.get(), &options));
    context_.reset(context);
    add_stream();
  }

  void publish(const std::string& topic, const std::string& payload) override {
    check(js_PublishAsync(context_.get(), topic.c_str(), payload.data(),
                          static_cast<int>(payload.size()), nullptr));
  }

  void finish() override { check(js_PublishAsyncComplete(context_.get(), nullptr)); }

 private:
  void add_stream() {
    const char* subjects = "bench.>";
    jsStreamConfig stream;
    check(jsStreamConfig_Init(&stream));
    stream.Name = "bench";
    stream.Subjects = &subjects;
    stream.SubjectsLen = 1;
    stream.Storage = js_MemoryStorage;
    check(js_AddStream(nullptr, context_.get(), &stream, nullptr, nullptr));
  }

  NatsConnection connection_;
  std::unique_ptr<jsCtx, decltype(&jsCtx_Destroy)> context_{nullptr, jsCtx_Destroy};
};

// A core subscription, beside JetStream too: it is NATS's cheapest, though it cannot resume.
class NatsSubscriber : public Subscriber {
 public:
  NatsSubscriber(const std::string& url, Receive receive)
      : receive_{std::move(receive)}, connection_{connect_to_nats(url)} {
    natsSubscription* subscription = nullptr;
    check(natsConnection_Subscribe(&subscription, connection_.get(), "bench.>", deliver, this));
    subscription_.reset(subscription);
    check(natsConnection_Flush(connection_.get()));
  }

 private:
  static void deliver(natsConnection* /*connection*/, natsSubscription* /*subscription*/,
                      natsMsg* message, void* self) {
    const auto size = static_cast<std::size_t>(natsMsg_GetDataLength(message));
    static_cast<NatsSubscriber*>(self)->receive_(natsMsg_GetSubject(message),
                                                 {natsMsg_GetData(message), size});
    natsMsg_Destroy(message);
  }

  Receive receive_;
  NatsConnection connection_;
  std::unique_ptr<natsSubscription, decltype(&natsSubscription_Destroy)> subscription_{
      nullptr, natsSubscription_Destroy};
};

}  // namespace

std::unique_ptr<Publisher> nats_publisher(const std::string& url, bool confirmed) {
  if (confirmed) return std::make_unique<NatsJetStream>(url);
  return std::make_unique<NatsCore>(url);
}

std::unique_ptr<Subscriber> nats_subscriber(const std::string& url, Subscriber::Receive receive) {
  return std::make_unique<NatsSubscriber>(url, std::move(receive));
}

}  // namespace blaster::bench_clients
