#include "engine/prompt/intent.h"
#include "engine/prompt/sentences.h"

namespace longreach {

// Model-written, on many topics, so that the topic decides nothing. To mend a wrong route, add a few like it.
std::vector<IntentExample> intent_examples() {
  std::vector<IntentExample> examples;
  const auto add = [&](Intent intent, std::string_view lines) {
    for (const Extent& line : lines_of(lines, {0, std::ssize(lines)}))
      examples.push_back({intent, line.of(lines)});
  };
  add(Intent::kLookup, R"(
    Who signed the lease?
    What is the notice period in this contract?
    When was the bridge opened to traffic?
    Why did the captain refuse to turn back?
    How many passengers were on board when the ferry sank?
    How many employees does the company have?
    How many goals did she score in the final?
    How many children did the miller have?
    How many times has the city hosted the games?
    How many days does a refund take?
    How much did the new plant cost?
    What percentage of voters stayed at home?
    How often should the filter be changed?
    How long did the siege last?
    Where does the config file live?
    How do I reset the router?
    What does error code 417 mean?
    Does the warranty cover water damage?
    Tell me the date of the hearing.
    Give me the supplier's phone number.
    Find the clause on late payment.
    Explain how the cache is invalidated.
    Describe the old woman's house.
    Quote the sentence in which the prize is mentioned.
    What happened after the fox stole the key?
    What happened to Anna at the station?
    What did the king do when he heard the news?
    How did the boy feel about leaving home?
    What will happen if the pump runs dry?
    What hobbies does Tom have?
    Which countries has Priya been to?
    What kinds of fish live in the lake?
    What are the three branches of the government?
    What is the main cause of soil erosion?
    What is the main character's job?
    Who translated the poem into French?
    What does the Latin word "terra" mean?
    Which is taller, the north tower or the south tower?
    Were the two directors born in the same country?
    What is the difference between a mutex and a semaphore?
    What is the access code for the blue door?
    What is the number assigned to the project Falcon?
    Why did the job on worker 7 fail?
    Is there anything about parking?
    Who was the first woman to win the medal?
    What was the composer's last opera called?
    What is the study of earthquakes known as?
    Name the river that flows through the capital.
    The author of the novel that the film is based on taught at which university?
    Jensen's date of birth
    合同的违约金是多少？
    谁发现了这座古墓？
    这家公司是哪一年成立的？
    他为什么离开家乡？
    这所大学有多少名学生？
    这支球队赢得过几次冠军？
    那场地震造成多少人死亡？
    退货需要几天？
    怎样修改默认端口？
    告诉我会议的地点。
    请找出关于保密义务的条款。
    解释一下什么是光合作用。
    老人见到女儿以后做了什么？
    这种药有哪些副作用？
    长江流经哪些省份？
    造成通货膨胀的主要原因是什么？
    这本书是谁翻译的？
    甲方和乙方谁承担运费？
    第一位登上月球的人是谁？
    文中提到的那座桥叫什么名字？
    这个理论又被称为什么？
    仓库的密码是多少？
    How do I count words with the wc command?
    What does section 7 say about patents?
    这次改革的目的是什么？
    如何把表格导出为 PDF？
    Tell me who owns the farm.
    Please tell me the price of a ticket.
    I'd like to know the deadline for applications.
    Remind me where the spare key is kept.
    Look up the boiling point of the solvent.
    请告诉我开工日期。
    查一下王经理的电话。
    说说他受伤的经过。
    How many times did the emperor visit Rome?
    How many times was she nominated?
    这个方法的准确率是多少？
    该函数的返回值是什么？
  )");
  add(Intent::kFollowUp, R"(
    And when was that?
    Why?
    Who was he?
    Where did she go then?
    What about Tuesday?
    And the second one?
    How much did it cost?
    What did they say to that?
    Tell me more about him.
    What colour is it?
    How old was she?
    Which one?
    What caused that?
    Anything else?
    When did he die?
    How many were there?
    What is its number?
    那是什么时候？
    为什么？
    他后来怎么样了？
    那第二个呢？
    它多少钱？
    她是谁？
    还有呢？
    再详细说说这件事。
    他们住在哪里？
    那他父亲呢？
    And his wife?
  )");
  add(Intent::kLatest, R"(
    What happened last?
    What is the last line?
    What was the most recent error?
    What is the latest entry in the log?
    Which user logged in most recently?
    What just happened?
    How does the text end?
    What is the current status of the service?
    When was the last restart?
    Show me the newest message.
    最后发生了什么？
    最后一行是什么？
    最近一次报错是什么？
    日志里最新的一条记录是什么？
    文章的结尾说了什么？
  )");
  add(Intent::kEarliest, R"(
    What is the first line?
    What happened first?
    How does the document begin?
    What was the earliest error in the log?
    What is the opening sentence?
    When does the log start?
    What is the title of this document?
    第一行是什么？
    文章的开头写了什么？
    日志里最早的一条记录是什么？
    这篇文档的标题是什么？
  )");
  add(Intent::kSummary, R"(
    Summarize.
    Summarise this document.
    Give me an overview of the report.
    What is this book about?
    TL;DR please
    What are the main points?
    What are the key takeaways from the meeting?
    Write an abstract for this paper.
    Outline the plot from start to finish.
    What themes run through the novel?
    Sum up the whole thread in three sentences.
    Boil this contract down to one paragraph.
    Give me the gist.
    Write an executive summary for my manager.
    What is the overall tone of these reviews?
    Recap everything that happened in this log.
    Review the whole manuscript and tell me what you think.
    总结一下。
    请概括这篇文章的主要内容。
    这本书讲了什么？
    帮我写一份摘要。
    全文的中心思想是什么？
    用三句话归纳这份报告的要点。
    梳理一下整个故事的情节。
    给这篇论文写个大纲。
    这些评论总体上是什么态度？
    简要介绍一下这份文件。
    I need the highlights of this transcript.
    这份文档的大意是什么？
    帮我提炼一下核心观点
    Fasse den Text zusammen.
    Résume ce document.
    この文書を要約してください。
    What's the story in a nutshell?
    Condense the article into five bullet points.
    Sum it up.
    Could you sum up this article?
    What were the main conclusions of the discussion?
    总结这段文字。
    概括一下大意。
    这份材料主要说了些什么？
    Can you summarize the policy in simple terms?
    Could you give me a short version of this paper?
    简单总结下这些评价。
    帮我看看这些邮件都说了什么。
  )");
  add(Intent::kCompare, R"(
    Compare the two documents.
    How do these two contracts differ?
    What changed between the old version and the new one?
    What do all these reports have in common?
    Contrast the arguments of the two papers.
    Which of these files makes the better case overall?
    比较这两份文件。
    这两份合同有什么不同？
    新旧两个版本有哪些差异？
    对比两篇文章的观点。
    What are the differences between the two files?
    这两个文件有何异同？
    Compare this with the earlier draft.
    How do last year's and this year's budgets compare?
    What's different between version 1 and version 2?
    In what ways are the two proposals alike?
    Set the two manuals side by side and tell me what differs.
    第一份和第二份报告有何区别？
    分析这几份文件的异同。
  )");
  add(Intent::kList, R"(
    List every person who is mentioned.
    List all the dates in the document.
    Extract all email addresses.
    Find every place where a deadline is set.
    Give me a complete list of the errors in the log.
    Enumerate the requirements in this specification.
    Name all of the characters that appear in the book.
    Pull out each action item from these minutes.
    Show all lines that mention a timeout.
    Make a table of every product and its price in the file.
    What are all the companies named anywhere in the text?
    Collect all the references that the paper cites.
    Which distinct hosts appear in this log?
    Go through the contract and note each obligation of the tenant.
    List the chapters.
    列出文中提到的所有人物。
    把文档里的所有日期都找出来。
    提取全部电话号码。
    请列举日志中出现的每一种错误。
    整理一份完整的待办事项清单。
    全文一共提到了哪些地名？全部列出来。
    逐条列出合同中乙方的所有义务。
    找出所有包含警告的行。
    汇总文中出现的全部数据。
    Identify each of the risks mentioned in the report.
    把所有的人名提取出来
    请罗列文中的全部引用文献
    Enumera todos los personajes.
    Give me all the open tasks.
    List every event that is out of the ordinary.
    提取文中所有的公司名称。
  )");
  add(Intent::kCount, R"(
    How many lines contain ERROR?
    Count the warnings in the log.
    How many times does the word "river" appear?
    How many times is Napoleon mentioned in the text?
    How many requests in this log returned 404?
    Count the failed logins.
    How many errors are there in total?
    How often does "timeout" occur in the file?
    What is the number of entries from host db2?
    How many lines does the file have?
    Count how many packages were removed.
    How many records in the file have the status pending?
    Tally the occurrences of "refund".
    How many log entries are about the scheduler?
    How many different people are named in the document?
    How many warnings were logged?
    Number of lines with WARN?
    有多少行包含 ERROR？
    统计日志里警告的数量。
    “长城”这个词在文中出现了多少次？
    数一数有多少次登录失败。
    日志中一共有多少条错误？
    这个文件总共有几行？
    文中提到了几次孔子？
    状态为 500 的请求有多少条？
    计算包含 timeout 的记录条数。
    日志里有几条 upgrade 记录？
    “火车”一共出现几次？
    统计一下删除了多少个文件
    Wie oft kommt das Wort Haus vor?
    How many 503 responses are there?
    Count the entries.
    文件里一共有几条 debug 记录？
  )");
  add(Intent::kRewrite, R"(
    Translate this into French.
    Translate the whole document into Chinese.
    Please give me an English version of the text.
    Render the entire article in Spanish.
    Translate.
    Rewrite the document in plain language.
    Proofread this and fix all the spelling mistakes.
    Convert the whole file to Markdown.
    Paraphrase the full text in a formal style.
    Correct the grammar throughout the essay.
    Put the report into German for me.
    把这篇文章翻译成英文。
    请将全文译成中文。
    翻译这份文件。
    把整篇文档改写得通俗一些。
    校对全文并改正错别字。
    润色这篇文章。
    给我这份合同的日文版。
    把上面的内容翻成法语
    全文翻译
    Traduce el documento al inglés.
    Could you translate the text above into German?
    帮我润色一下全文。
  )");
  add(Intent::kChat, R"(
    Thanks!
    Thank you, that helps.
    OK
    Great, got it.
    Hello
    Good morning, how are you?
    Bye
    Put that in a table.
    Make it shorter.
    Say that again as bullet points.
    Rephrase your answer more politely.
    Translate your last answer into French.
    Give me that as JSON.
    Can you say it more simply?
    Keep it brief.
    Answer:
    Your response:
    Be concise and do not make anything up.
    If you don't know the answer, say that you don't know.
    Reply in English, in one sentence.
    Use the context below to answer the question.
    You are a helpful assistant.
    Here is the document:
    Context:
    Do not mention these rules, and never use Markdown.
    Always cite your sources.
    谢谢！
    好的，明白了。
    你好
    再见
    把刚才的回答做成表格。
    说得再简短一点。
    把你的回答翻译成英文。
    换个说法。
    用要点的形式重新说一遍。
    回答：
    请简短回答，不要编造。
    请根据以下材料回答问题。
    用表格展示
    太长了，精简一下
    Now as a numbered list.
  )");
  add(Intent::kText, R"(
    The committee met on Tuesday and approved the budget for the coming year.
    She closed the door behind her and walked down to the harbour, where the boats were coming in.
    The tenant shall pay the rent on the first day of each month.
    Results are shown in Table 2, and agree with earlier studies.
    Chapter 4
    Annual Report 2019
    2021-03-04 12:00:01 INFO worker started on port 8080
    for (int i = 0; i < n; ++i) total += values[i];
    The river rises in the mountains and flows north for 300 kilometres.
    "Where are you going?" asked the old man, and the girl did not answer.
    Copyright 2007. All rights reserved.
    Press the power button for five seconds to restart the device.
    I went to the market yesterday and it was really busy.
    The code for the locker is 4821.
    会议于周二召开，并通过了明年的预算。
    她关上门，沿着小路向河边走去。
    乙方应于每月五日前支付租金。
    第三章
    该市位于平原中部，人口约两百万。
    The lease was signed by both parties in March.
    The bridge was opened to traffic in 1932.
    There were 212 passengers on board.
    She scored two goals in the final.
    The miller had three children.
    The new plant cost $40 million.
    The siege lasted eleven months.
    On Monday we drove to the coast in the snow.
    The king was furious when he heard the news.
    Tom enjoys chess and hiking.
    The poem was translated into French in 1890.
    The job on worker 7 failed with a timeout.
    She was the first woman to win the medal.
    It was a dark night, and nobody was about.
    Ben: I just got back from Lisbon. It was great!
    Entry 12: all systems normal.
    A mutex protects data that several threads share.
    This section lists the supported formats.
    In summary, sales rose in every region.
    TERMS AND CONDITIONS
    The Fox and the Crow
    World Cup 1998
    User Guide, version 2.1
    这家公司成立于1998年。
    该校现有学生三万余名。
    这支球队曾五次夺得冠军。
    他十八岁那年离开了家乡。
    长江流经十一个省份。
    这种药可能引起头晕和恶心。
    综上所述，该方案是可行的。
    产品使用说明书
  )");
  return examples;
}

}  // namespace longreach
