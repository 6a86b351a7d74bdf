#include "config/xml/element.hpp"
#include "config/xml/xpath.hpp"
#include "test/unit/config/texts.hpp"

namespace blaster::test {
namespace {

template <class T>
bool fails_with(const Result<T>& result, Code code) {
  return !result && result.error().code == code;
}

bool selects(const std::string& query, const KeyView& key) {
  const auto xpath = XPath::compile(query);
  BOOST_TEST_REQUIRE(bool{xpath}, query << ": " << (xpath ? "" : xpath.error().message));
  return (*xpath)->matches(key);
}

bool passes(std::string_view type, std::string_view query, std::string_view content) {
  const auto filter = ContentFilter::compile(type, query);
  BOOST_TEST_REQUIRE(bool{filter}, query);
  return (*filter)->accepts(content);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(markup)

BOOST_AUTO_TEST_CASE(a_tree_has_names_attributes_text_and_lines) {
  const auto root = xml::parse("\n<qos a='1' b=\"é😀\">x<![CDATA[<y>]]>\n<Key/></qos>");
  BOOST_TEST_REQUIRE(bool{root});
  BOOST_TEST(root->attribute_or("b") == "é😀");
  BOOST_TEST(root->attribute_or("c", "none") == "none");
  BOOST_TEST(root->text == "x<y>\n");
  BOOST_TEST_REQUIRE(root->child("key") != nullptr);
  BOOST_TEST(root->child("key")->line == 3U);
}

BOOST_AUTO_TEST_CASE(mixed_content_is_written_back_in_order) {
  const std::string inside = "a&amp;<b c='&apos;&#10;'>d<e/></b>f<g/>";
  BOOST_TEST(xml::inner_xml(*xml::parse("<key>" + inside + "</key>")) == inside);
}

BOOST_AUTO_TEST_CASE(escaped_text_reads_back_unchanged) {
  const std::string text = "<a b='c' d=\"e\">&]]>\r\n\t";
  const auto root = xml::parse("<a b='" + xml::escape(text) + "'>" + xml::escape(text) + "</a>");
  BOOST_TEST_REQUIRE(bool{root});
  BOOST_TEST(root->text == text);
  BOOST_TEST(root->attribute_or("b") == text);
}

BOOST_AUTO_TEST_CASE(malformed_documents_and_doctypes_are_refused_and_leave_no_trace) {
  for (const std::string& document : Names{"",
                                           "<a>",
                                           "<a/><b/>",
                                           "<a b=1/>",
                                           "<a>&x;</a>",
                                           "<a>\xE9</a>",
                                           {"<a/>\0x", 6},
                                           "<!DOCTYPE a><a/>",
                                           "<?xml version='1.0'?><!-- c --> <!DOCTYPE a><a/>",
                                           "<!--><x--><!DOCTYPE a><a/>",
                                           "<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>"}) {
    BOOST_TEST(fails_with(xml::parse(document), Code::bad_request), document);
    BOOST_TEST(xml::outer_xml(*xml::parse("<a>b</a>")) == "<a>b</a>");
  }
}

BOOST_AUTO_TEST_CASE(meta_is_accepted_up_to_each_limit_and_refused_past_it) {
  const auto nested = [](std::size_t depth, const std::string& text) {
    return times(depth, "<a>") + text + times(depth, "</a>");
  };
  for (const std::string& meta :
       Names{"", "plain", "<a/><b/>", nested(32, "x"), times(2047, "<a/>"),
             nested(31, times(2016, "<b/>")), nested(31, times(2016, "<b> </b> ")),
             nested(8, std::string(65'000, 'x'))}) {
    BOOST_TEST(!check_meta(meta));
  }
  for (const std::string& meta :
       {nested(33, ""), times(2048, "<a/>"), nested(9, std::string(65'000, 'x'))}) {
    BOOST_TEST((check_meta(meta).value_or(Error{}).code == Code::too_large));
  }
  for (const char* meta : {"<a>", "</key><key>", "<!DOCTYPE a><a/>"})
    BOOST_TEST(check_meta(meta).has_value());
}

BOOST_AUTO_TEST_CASE(xpath_sees_one_key_under_xmlblaster) {
  const Headers more{{"contentMimeExtended", "1.0"}};
  const KeyView key{"D", "it's", "", "<a x='1'>b<![CDATA[c]]><!-- -->d</a>", &more};
  for (const char* query :
       {"//key", "/xmlBlaster", "/xmlBlaster/key[@oid=\"it's\"]", "//a/@x", "//a[text()='bcd']",
        "//key[@domain='D' and @contentMimeExtended='1.0']"}) {
    BOOST_TEST(selects(query, key), query);
  }
  for (const char* query : {"/key", "//a[@x='2']", "//key[@contentMime]"})
    BOOST_TEST(!selects(query, key), query);
}

BOOST_AUTO_TEST_CASE(a_key_that_differs_in_any_part_is_not_taken_for_the_last) {
  const std::string query = "//key[@domain='D'][@oid='t'][@contentMime='m'][not(@x)]/a";
  const Headers more{{"x", "1"}};
  for (const KeyView& other : {KeyView{"E", "t", "m", "<a/>"}, KeyView{"D", "u", "m", "<a/>"},
                               KeyView{"D", "t", "n", "<a/>"}, KeyView{"D", "t", "m", "<b/>"},
                               KeyView{"D", "t", "m", "<a/>", &more}}) {
    BOOST_TEST(selects(query, {"D", "t", "m", "<a/>"}));
    BOOST_TEST(!selects(query, other));
  }
}

BOOST_AUTO_TEST_CASE(queries_that_people_write_are_accepted) {
  const KeyView key{"D", "ab", "",
                    "<stock name='Sun' low='1' high='9'><price>5</price><div>x y</div></stock>"};
  for (const std::string& query :
       Names{"//key[starts-with(@oid,'a') or contains(@oid,'z')]",
             "//stock[price > 3 and price <= 5.5]",
             "//stock[.//price > 3]",
             "//key[.//div[contains(., 'x')]]",
             "//price[../@name='Sun']",
             "//price[../div]",
             "//price/following-sibling::div",
             "//price/following-sibling::*[1]/text()",
             "//div[preceding-sibling::price]",
             "//price[ancestor::key/@oid='ab']",
             "//stock[@high > @low]",
             "//stock[price * 2 div 5 = 2]",
             "//bond | //stock",
             "//key[.//price]//div",
             "//stock[price > number(@low)]",
             "//price/following-sibling::div[1]/text()",
             "//div[preceding-sibling::price]/text()",
             "//key//stock//price[. > 3]",
             "/xmlBlaster//key[@oid]//stock[@name]//price//text()",
             "//key//bond | //key//share | //key//option | //key//stock",
             "//key[stock//price and stock//div and *//text()]",
             times(100, "//key[@oid='x'] | ") + "//key[@oid='ab']",
             "/xmlBlaster/key//stock[contains(@name, substring(@name, 2))]",
             "//div[contains(translate(., 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abc'), 'x')]",
             "(//stock/*)[last()]",
             "//*[local-name()='div'][normalize-space()='x y']",
             "//stock[count(*) mod 2 = 0][not(bond)]",
             "//"
             "stock[contains(translate(@name,'ABCDEFGHIJKLMNOPQRSTUVWXYZ','"
             "abcdefghijklmnopqrstuvwxyz'),'sun')]",
             " / xmlBlaster / child :: key [ -1 < .5 ] ",
             "/",
             "//key[" + times(250, "@oid='x' or ") + "@oid='ab']"}) {
    BOOST_TEST(selects(query, key), query);
  }
}

BOOST_AUTO_TEST_CASE(steps_from_nested_nodes_find_each_node_once_and_in_its_place) {
  const KeyView key{.topic = "t", .meta = "<a x='1'><b>1</b><a><b>2</b><b>3</b></a></a><b>4</b>"};
  for (const char* query :
       {"self::node()[count(//a//b) = 3]", "self::node()[count(//a/descendant::b) = 3]",
        "self::node()[count(//a/descendant-or-self::a) = 2]", "self::node()[(//a//b)[last()] = 3]",
        "//a//b[2][. = 3]", "//a/descendant::b[2][. = 2]", "//a/descendant::b[position() = 3]",
        "//key[1 and(a)//b]", "//a//@x", "//a/@x//.", "//a/ descendant :: text()[. = 3] ",
        "//a//descendant::b", "//c | /", "/ | //c", "self::node()[count(//a//b | //b) = 4]"}) {
    BOOST_TEST(selects(query, key), query);
  }
  for (const char* query : {"//a//b[. = 4]", "//a//b[3]", "//a//b[2][. = 2]", "//c | //a//c",
                            "//b/descendant::b", "//a/@x//text()"}) {
    BOOST_TEST(!selects(query, key), query);
  }
}

BOOST_AUTO_TEST_CASE(queries_that_could_run_long_are_refused) {
  for (const std::string& query :
       Names{"//*[//*[//*]]", "//*[count(//*) > 1]", "//*[. = //*]",
             "//*/following::*/following::*/a", "//*[contains(/, 'x')]", "//*[.//*[.//*[.//*]]]",
             "//*[../*[../*]]", "//*[* > *]", "//*[" + times(200, "contains(.,'x') or ") + "a]",
             times(40, "(") + "//a" + times(40, ")"), "//" + std::string(kMaxXPathBytes, 'a')}) {
    BOOST_TEST(fails_with(XPath::compile(query), Code::too_large), query);
  }
}

BOOST_AUTO_TEST_CASE(a_query_counts_characters_and_sees_white_space) {
  const KeyView key{
      .topic = "größe",
      .meta = "<städte a='K&#246;ln' b='Köln' c='Käln'>東京😀<i>x</i> <i>y</i></städte>"};
  for (const char* query :
       {"//städte[string-length(@a) = 4]", "//*[substring(@b, 2, 2) = 'öl']",
        "//*[translate(@b, 'öK', 'oé') = 'éoln']", "//*[string-length(text()) = 3]",
        "//*[substring(@a, 1) = @b and @b != @c]", "//key[string-length(@oid) = 5]",
        "//städte[. = '東京😀x y']"}) {
    BOOST_TEST(selects(query, key), query);
  }
  BOOST_TEST(!selects("//*[substring(@b, 2, 1) = 'ä']", key));
  BOOST_TEST(passes("XPathFilter", "/a[string-length() = 4]", "<a>Köln</a>"));
}

BOOST_AUTO_TEST_CASE(a_query_tells_apart_any_number_of_different_characters) {
  const auto han = [](int from, int count) {
    std::string text;
    for (int code = 0x4E00 + from; code < 0x4E00 + from + count; ++code) {
      text += {static_cast<char>(0xE0 | code >> 12), static_cast<char>(0x80 | (code >> 6 & 63)),
               static_cast<char>(0x80 | (code & 63))};
    }
    return text;
  };
  const std::string meta = "<a b='" + han(0, 128) + "' c='" + han(128, 128) + "'/>";
  const KeyView key{.topic = "t", .meta = meta};
  BOOST_TEST(!selects("//a[substring(@b, 1, 5) = substring(@c, 1, 5)]", key));
  BOOST_TEST(!selects("//a[string-length(@b) = 128 and @b = @c]", key));
  BOOST_TEST(
      selects("//a[translate(@b, '" + han(0, 128) + "', '" + han(128, 128) + "') = @c]", key));
  BOOST_TEST(
      selects("//a[substring-before(@c, '" + han(130, 2) + "') = '" + han(128, 2) + "']", key));
  BOOST_TEST(selects("//a[string-length(substring-after(@c, '" + han(130, 2) + "')) = 124]", key));
  BOOST_TEST(selects("//a[substring-after(@b, 'x') = substring-before(@b, 'x')]", key));
}

BOOST_AUTO_TEST_CASE(names_match_as_written_whatever_their_namespaces) {
  const KeyView key{.topic = "t",
                    .meta =
                        "<a xmlns='urn:d' xmlns:x='urn:x' xml:lang='de'><x:b x:c='1' d='2'>"
                        "<x:e xmlns:x='urn:y'/></x:b><x:f/><free:g/></a>"};
  for (const char* query :
       {"//a/x:b[@x:c = 1]", "//a[count(x:*) = 2]", "//free:g[lang('de')]", "//a[@xml:lang]",
        "//*[name() = 'x:b' and local-name() = 'b']", "//a[namespace-uri() = 'urn:d']",
        "//x:b[namespace-uri(@x:c) = 'urn:x' and namespace-uri(@d) = '']", "//a[count(@*) = 1]",
        "//x:e[namespace-uri() = 'urn:y']", "//x:f[namespace-uri() = 'urn:x']",
        "//a[not(y:b) and namespace-uri(none) = '']", "//.", "."}) {
    BOOST_TEST(selects(query, key), query);
  }
  for (const char* query : {"//b", "//y:b", "//x:a", "//x:b[@c]"}) {
    BOOST_TEST(!selects(query, key), query);
  }
}

BOOST_AUTO_TEST_CASE(content_is_refused_only_if_it_is_itself_too_costly_to_search) {
  const auto query = *XPath::compile("//b/ancestor::a/d", XPath::Subject::content);
  const auto nested = [](std::size_t depth) {
    return times(depth, "<a>") + times(9'000, "<d/>") + "<b><c/></b>" + times(depth, "</a>");
  };
  BOOST_TEST(*query->matches_document(nested(1)));
  BOOST_TEST(fails_with(query->matches_document(nested(30)), Code::too_large));
  BOOST_TEST(passes("XPathFilter", "//a//b[c]", nested(30)));
}

BOOST_AUTO_TEST_CASE(a_query_must_be_valid_and_select_nodes) {
  for (const char* query :
       {"", "//a[", "count(//a)", "//a = 1", "//a[$v]", "//a[nope()]", "//a[contains(.)]",
        "//a[count(1)]", "//a | 1", "'a'/b", "a) | (b", "//a[x:f()]", "subtrees(//a)"}) {
    BOOST_TEST(fails_with(XPath::compile(query), Code::bad_request), query);
  }
}

BOOST_AUTO_TEST_CASE(filters_judge_the_whole_content_as_bytes) {
  BOOST_TEST(passes("GnuRegexFilter", ".*rain.*", "\xFF more rain \xFE"));
  BOOST_TEST(!passes("GnuRegexFilter", "rain", "more rain"));
  BOOST_TEST(passes("ContentLenFilter", " 3 ", "abc"));
  BOOST_TEST(!passes("ContentLenFilter", "3", "abcd"));
  BOOST_TEST(passes("XPathFilter", "//order[total > 9]",
                    "<?xml version='1.0'?><order><total>10</total></order>"));
  BOOST_TEST(!passes("XPathFilter", "//order", "<order>"));
  BOOST_TEST(!passes("XPathFilter", "//order", "<!DOCTYPE order><order/>"));
}

BOOST_AUTO_TEST_CASE(filters_that_cannot_be_honoured_are_refused) {
  BOOST_TEST(
      text::contains(ContentFilter::compile("Sql92Filter", "a=1").error().message, "Sql92Filter"));
  BOOST_TEST(fails_with(ContentFilter::compile("GnuRegexFilter", "(a)\\1"), Code::bad_request));
  BOOST_TEST(fails_with(ContentFilter::compile("GnuRegexFilter", times(9, "[ab]{1000}c")),
                        Code::too_large));
  BOOST_TEST(fails_with(ContentFilter::compile("ContentLenFilter", "-1"), Code::bad_request));
  BOOST_TEST(fails_with(ContentFilter::compile("XPathFilter", "//a[../b]"), Code::too_large));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
