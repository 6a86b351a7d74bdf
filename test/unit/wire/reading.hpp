#pragma once

#include <string>
#include <vector>

#include "client/wire/request_reader.hpp"
#include "test/support/words.hpp"

namespace blaster::test {

// The request as JSON, or `code id: message`.
inline std::string outcome(RequestReader& reader, const Fault& fault) {
  if (!fault) return as_json(reader.request());
  return outcome(fault) + " " + reader.request().id + ": " + fault->message;
}

inline std::vector<std::string> read_all_json(std::string_view text) {
  static RequestReader reader;  // Shared, so that anything left over from a request would show.
  std::vector<std::string> outcomes;
  while (!text.empty()) outcomes.push_back(outcome(reader, reader.read_json(text)));
  return outcomes;
}

// One request of every op, as json::append writes it. Between them, they have every field.
inline std::vector<std::string> full_requests() {
  return {
      R"({"op":"hello","id":1,"seq":2,"user":"joe","password":"pw","batch":true,)"
      R"("session":"s","linger":5,"token":"t","binary":true,"pieces":true})",
      R"({"op":"ping","id":"a\"b"})",
      R"({"op":"status"})",
      R"({"op":"list","domain":"D","limit":5,"page":"p","kind":"queues"})",
      R"({"op":"delete","domain":"","queue":"q","force":true,"registry":"r"})",
      R"({"op":"publish","id":-1.5,"domain":"D","topic":"t/ü","data":"a\nb","contentType":"c",)"
      R"("headers":{"a":"1","b":""},"meta":"<m/>","persistent":false,"retain":false,"ttl":0,)"
      R"("priority":9,"dedupe":"k","latest":true,"ephemeral":true})",
      R"({"op":"subscribe","domain":"D","topic":"#","sub":"s","xpath":"//a","initial":false,)"
      R"("after":[{"log":"l","seq":0},{"log":"m","seq":9007199254740991}],"since":7,)"
      R"("durable":"d","latest":true,"progress":true,"group":"g","ordered":true,"max":3})",
      R"({"op":"unsubscribe","domain":"D","sub":"s","durable":"d","drop":true,"user":"joe","group":"g"})",
      R"({"op":"ack","sub":"s","log":"l","seq":0})",
      R"({"op":"get","domain":"D","topic":"t","xpath":"//a","history":3,"limit":4,"page":"p"})",
      R"({"op":"erase","domain":"D","topic":"t"})",
      R"({"op":"send","topic":"t","data64":"/wA=","to":"client/joe"})",
      R"({"op":"inbox","domain":"D","lease":5})",
      R"({"op":"enqueue","data":"","ttl":5,"priority":-2147483648,"dedupe":"k","queue":"q",)"
      R"("delay":1,"maxAttempts":2,"at":3,"key":"k","unique":"u"})",
      R"({"op":"modify","data":"x","priority":0,"queue":"q","job":"j","delay":0})",
      R"({"op":"cancel","queue":"q","job":"j"})",
      R"({"op":"worker","queues":["a","b"],"name":"w","stop":true})",
      R"({"op":"pull","queue":"q","max":2,"wait":3,"lease":4})",
      R"({"op":"done","data":"x","receipts":["a","b"]})",
      R"({"op":"fail","receipt":"r","reason":"why","delay":1,"snooze":true,"dead":true})",
      R"({"op":"extend","receipt":"r","lease":1,"progress":0.5})",
      R"({"op":"stats","queue":"q"})",
      R"({"op":"peek","limit":1,"page":"p","queue":"q","job":"j","state":"dead"})",
      R"({"op":"retry","queue":"q","job":"j"})",
      R"({"op":"configure","queue":"q","maxAttempts":1,"aging":2,"paused":false,)"
      R"("rate":3,"per":4,"concurrency":5,"backoff":6,"timeLimit":7,"keepResults":0})",
      R"({"op":"buckets","queue":"q","period":5,"count":1,"replace":true})",
      R"({"op":"elect","name":"n","candidate":"c","wait":1,"lease":2})",
      R"({"op":"register","registry":"r","set":"s","ids":["a"],"value":0.1,"ephemeral":true})",
      R"({"op":"unregister","registry":"r","ids":["a",""]})",
      R"({"op":"query","count":true,"registry":"r","where":{"and":[{"set":"A"},)"
      R"({"not":{"set":"B","from":"x","to":7}},{"or":[{"set":"C"}]}]}})",
      R"({"op":"request","domain":"D","topic":"t","data":"?","wait":5})",
      R"({"op":"reply","data64":"/wA=","to":"r"})",
      R"({"op":"schedule","data":"","queue":"q","name":"n","cron":"0 3 * * *","timezone":"UTC",)"
      R"("every":5})",
      R"({"op":"unschedule","name":"n"})",
      R"({"op":"result","queue":"q","job":"j","wait":1})",
      R"({"op":"purge","queue":"q","state":"dead"})",
      R"({"op":"disconnect","connection":"7"})",
  };
}

}  // namespace blaster::test
