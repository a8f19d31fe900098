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
    How much did the new plant cost?
    What percentage of voters stayed at home?
    How long did the siege last?
    Where does the config file live?
    How do I reset the router?
    What does error code 417 mean?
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
    谁发现了这座古墓？
    这家公司是哪一年成立的？
    他为什么离开家乡？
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
    这个方法的准确率是多少？
    该函数的返回值是什么？
    What is the usual subject of a private member's bill?
    What topics does the committee normally deal with?
    What is the purpose of the safety valve?
    What does the treaty mainly regulate?
    What is the theme of the second lecture?
    What was the painting about?
    What did Maria and Joe talk about at lunch?
    What is the poem that she recited about?
    What type of engine does the truck have?
    Which languages are spoken in the valley?
    Which tools do I need to change the belt?
    What items did the traveller pack?
    What books has Lena read?
    What do Sam and Kim have in common?
    How does a virus differ from a bacterium?
    Which is older, the castle or the church?
    Which model has the longer battery life?
    How does the new tax compare with that of 2010?
    What was the total revenue in 2022?
    What is the maximum number of connections?
    What is the sum insured?
    How do I list the files in an archive?
    How do I convert a string to a number?
    How can I change the display language?
    Which command shows all running jobs?
    Who wrote the summary of the trial?
    When was the Bible first translated into Welsh?
    What language was the inscription written in?
    What was the conclusion of the second experiment?
    What does the paper say about side effects?
    According to the report, why did sales fall?
    In the story, where does the widow live?
    In this contract, who pays for repairs?
    Does the document mention a warranty?
    Is the deposit refundable?
    Can I cancel before the end of the term?
    Are pets permitted?
    Should the tablets be taken with food?
    Define "force majeure" as it is used here.
    How does the report describe "overtime"?
    What does the author have to say about "gladly"?
    What does the document say on "seldom"?
    What is said of "harbour" in the text?
    In what sense does the writer use the word "nearly"?
    Show me the formula for the interest.
    Give me the name of the architect.
    Give one example of a renewable fuel.
    Name a city that the railway serves.
    Find the serial number of the pump.
    Get me the tracking number.
    I need the date on which the lease ends.
    Could you check what the penalty is for late delivery?
    Walk me through resetting the password.
    Explain why the test failed.
    Describe how the lock works.
    default timeout value
    termination fee
    author's name
    What is the log's retention period?
    Which process was using port 443?
    At what time did the disk fill up?
    Who approved the change?
    Which node failed?
    Which server crashed?
    Which user was locked out?
    Which step went wrong?
    How was the dragon defeated?
    What lesson did the farmer learn?
    What are these proteins made of?
    What did the reform change?
    Wer hat den Vertrag unterschrieben?
    Quelle est la durée de la garantie ?
    ¿Cuándo se fundó la ciudad?
    保証期間はどのくらいですか？
    이 회사는 언제 설립되었나요?
    Какова цена подписки?
    这类法案一般涉及哪些话题？
    该委员会通常讨论什么？
    这个装置的主要作用是什么？
    这项条约主要规定了哪方面的事务？
    第二场讲座的主题是什么？
    那幅画画的是什么？
    他们吃饭时聊了什么？
    这种合金由哪些元素组成？
    当地人说哪些语言？
    更换皮带需要哪些工具？
    申请签证要准备哪些材料？
    病毒和细菌有什么区别？
    城堡和教堂哪个更古老？
    哪一款的续航更长？
    两人有什么共同爱好？
    去年的总收入是多少？
    最大连接数是多少？
    选举多久举行一次？
    怎么列出压缩包里的文件？
    如何把界面改成英文？
    怎样申请报销？
    哪个命令可以查看所有进程？
    这部经书最早是什么时候被译成中文的？
    碑文是用什么文字写的？
    第二个实验得出了什么结论？
    论文里对副作用是怎么说的？
    根据报告，销量为什么下滑？
    故事里的寡妇住在哪儿？
    合同里维修费由谁承担？
    文档里有没有提到保修？
    押金能退吗？
    可以提前解约吗？
    这个规定的适用范围是什么？
    这里的“不可抗力”指什么？
    给我利息的计算公式。
    给出建筑师的名字。
    举一个可再生能源的例子。
    帮我找一下水泵的序列号。
    帮我看看逾期交货怎么罚。
    麻烦查下合同哪天到期。
    我想知道报名截止时间。
    讲讲这把锁的原理。
    介绍一下张三的职务。
    默认超时时间
    违约金比例
    作者是谁
    哪个进程占用了 443 端口？
    磁盘是几点写满的？
    这些蛋白质是由什么构成的？
    这次修订改变了什么制度？
    该学派的基本主张是什么？
    这个术语最初用来描述什么？
    该机构的职责是什么？
    这种现象通常被认为是什么造成的？
    政府对此采取了什么措施？
    他的理论受到了什么批评？
    统计局是哪一年成立的？
    Who killed the Count?
    第十二条是怎么规定的
    What does Figure 3 show?
    How can I export all my contacts according to this manual?
    sample size
    Who is the contact for translation services?
    胎压标准值
    蓝牙 连接 方法
    这个项目用的什么开源协议
    内胆可以放洗碗机吗
    Why did job 4471 fail?
    字数统计功能在哪个菜单
    所有员工都必须打卡吗
    What address did Mike give for the party?
    怎样更换打印机墨盒
    合同里“不可抗力”是怎么定义的
    what's the word limit for submissions
    Who funded this research?
    what version is printed at startup
    연차는 며칠이야
    Quel est le montant du dépôt de garantie ?
    Which command compares two branches?
    聚餐定的几点
    节能模式和睡眠模式有什么区别
    订单20240518为什么支付失败
    как подключить принтер к сети
    Сколько сотрудников работает в компании?
    How is "Confidential Information" defined?
    공장 초기화 하는 법
    can i have a cat in the apartment
    what is the target year for net zero
    合同什么时候到期
    late fee amount
    Wie entkalke ich die Kaffeemaschine?
    每股分红多少钱
    Which function counts the tokens?
    凌晨三点那次重启是谁操作的
    오류 코드 E5 무슨 뜻
    What was total revenue in 2023?
    tire pressure rear
    手册里说怎么对比两个版本的文件
    What does get_summary() return?
    Could you tell me how to file a claim for lost luggage?
    启动时加载的是哪个配置文件
    师父临终前说了什么
    status code for request 8f3a21
    when is the summary judgment hearing
    What was written in the letter Tom found under the bed?
    When does the warranty expire?
    timeout参数是干嘛用的
    我想申请理赔，应该先联系谁
    Do all employees have to wear a badge?
    麻烦帮我查一下收款账户的开户行
    how to instal on windows
    wifi password
    oven temp for the banana bread
    甲方是哪家公司
    does the contract auto renew
    日志最后一条报错是什么
    争议 管辖法院
    Wi-Fiの設定方法を教えて
    售后电话是多少呀
    新任总经理是谁
    who pays for shipping on returns
    what is the opening line of the book
    逾期付款会怎样
    how to list all running containers with this CLI
    有没有竞业限制条款
    洗衣机一脱水就响个不停还报警，说明书上说是啥原因
    祥子的第一辆车是怎么丢的
    孙悟空的金箍棒是从哪儿得来的
    Does the overall warranty include the charger?
    Is the lid dishwasher safe?
    投标截止时间
    count_lines这个方法返回什么类型
    去年全年总营收是多少
    怎么安庄驱动
    governing law
    what does RMSE stand for
    梁山一共有多少位好汉
    E03是什么故障
    学习率设的多少
    林黛玉的父亲叫什么
    Is there a non-compete clause?
    steps to descale the machine
    表2中准确率最高的是哪个模型
    Who is the narrator's father?
    Who signed on behalf of the buyer?
    翻译费用由哪一方承担
    Which baseline do the authors compare against in Table 2?
    max number of retries default
    押金能全部退吗
    Would you mind checking which firm audited the accounts?
    この薬は一日に何回飲めばいいですか
    自动校对功能如何关闭
    违约金多少
    ¿Cómo exporto todas mis fotos según el manual?
    What's the list price of the Pro plan?
    福贵的儿子怎么死的
    who said they'd bring the projector
    how to pair bluetooth
    What happens if I miss a payment?
    报销流程怎么走
    init_db函数在哪定义的
    which env var holds the database url
    name of the captain's ship
    which dataset was used for evalution
    小李说周六在哪儿集合
    请问如何导出全部聊天记录？
    The red light keeps blinking three times and then it shuts off. What's wrong?
    What's the difference between eco mode and sleep mode?
    问卷回收率
    What does section 7.2 say?
    whats the battery capacity
    整机保修期多久
    这个软件怎么把Word转成PDF
    怎么恢复出厂设置
    红烧肉要炖多长时间
    对照组用的是什么药
    基金项目编号
    图4说明了什么
    Кто подписал договор со стороны заказчика?
    How do I change the display language to French?
    实验用的什么数据集
    叶文洁为什么会去红岸基地
    what time did the server first crash
    My basement flooded last night after the sump pump failed. Does this policy cover that?
    投稿字数上限是多少
    张总最后同意那个报价了吗
    男女主第一次见面在哪
    Did Sarah ever reply about the hotel booking?
    电池容量多大
    corresponding author email
    comment changer le mot de passe admin
    滤芯多久换一次
    服务是几点开始启动的
    审计机构是哪家
    How old is Jane when she arrives at Thornfield?
    who translated this edition
    kündigungsfrist wohnung
    主角 出生地
    公司年末有多少员工
    default port
    解約金はいくらですか
    第三季度毛利律
    这本书的译者是谁
    模型训练了多少轮
    when did we agree to meet on saturday
    what does error E21 mean
    群里发的取件码是啥
    主人公の故郷はどこ？
    how do I turn on the spell checker
    论文里的BLEU是什么意思
    What's the p-value for the primary outcome?
    where do I find the word count button
    how do i convert a file to PDF in this app
    계약 만료일이 언제인가요?
    通讯作者是谁
    Which user ran the deploy at 14:05?
    年终总结最晚哪天交
    我上周骑电动车摔骨折了，这份保险能赔吗？
    物业费谁出
    Why did Anna leave the party early?
    Who's the new CFO?
    quien es el padre de Aureliano
    默认端口号
    dividend per share
    Is the deposit refundable in full?
    用哪个命令可以列出所有用户
    房子里能养宠物吗
    where does Pip first meet the convict
    系统语言怎么改成英文
    what does the --dry-run flag do
    When did nginx reload its configuration?
    When was the worker process killed?
    At what time did the disk fill up?
    When was the certificate renewed?
    When did the replica reconnect?
    Which client got the timeout?
    Which pod was evicted, and why?
    Which account was locked out?
    Who ran the migration job?
    What exit code did the nightly job return?
    What was the response time of the checkout request?
    What exception is in the stack trace?
    Why did the kernel log a segfault?
    Did the deployment finish?
    Did the sync job complete without errors?
    Is there a warning about the clock?
    Was any packet dropped on eth1?
    Has the queue ever overflowed?
    How long did the compaction take?
    How much swap was free at the crash?
    How much space is left on the data volume?
    How big was the uploaded archive?
    How many cores does the build server have?
    How many milliseconds did the slow query take?
    How many bytes were written to the snapshot?
    What version of the driver was loaded?
    数据库是几点宕机的？
    定时任务什么时候开始执行的？
    网关返回的状态码是什么？
    进程的退出码是多少？
    这条报错的错误编号是多少？
    主节点的端口是多少？
    那个请求的响应时间是多少？
    服务器的可用内存还有多少？
    数据盘还剩多少空间？
    崩溃时 CPU 占用是多少？
    上传的文件有多大？
    这次备份耗时多久？
    连接池的上限是多少？
    是哪个账号被锁定了？
    哪台机器连接被拒绝了？
    是谁删除了那张表？
    日志里有没有内存溢出？
    是否出现过证书错误？
    升级成功了吗？
    容器为什么被重启？
  )");
  add(Intent::kHowMany, R"(
    How many times was the mail daemon started?
    How many times was the cache flushed to disk?
    How many times was the scheduler restarted?
    How many times was the licence renewed?
    10.4.7.19 一共向网关发起了多少次请求？
    172.16.0.8 总共连接了多少次？
    客户端总共重试了多少次？
    主节点把任务分配给工作节点的次数是多少？
    服务成功返回结果的次数是多少？
    他被提名的次数是多少？
    电梯发生故障的次数是多少？
    阀门打开的次数是多少？
    风扇一共停了多少次？
    锅炉报警了几次？
    这条生产线总共中断过多少次？
    传感器掉线的次数是多少？
    航班延误的次数有多少？
    那位选手犯规的次数是多少？
    发电机启动过多少回？
    门禁被刷了多少次？
    这台车一共修过几次？
    用户登录成功的次数有多少？
    How many passengers were on board when the ferry sank?
    How many employees does the company have?
    How many goals did she score in the final?
    How many children did the miller have?
    How many times has the city hosted the games?
    How many days does a refund take?
    How often should the filter be changed?
    这所大学有多少名学生？
    这支球队赢得过几次冠军？
    那场地震造成多少人死亡？
    退货需要几天？
    How many times did the emperor visit Rome?
    How many times was she nominated?
    How many seats does the theatre have?
    How many people live in the capital?
    How many troops did the general lose?
    How many votes did the motion get?
    How many floors are in the east wing?
    How many points did the team give up that season?
    How many species have been described?
    How many years did he rule?
    How many patients took part in the trial?
    How many days of leave do I get?
    How many retries does the client make by default?
    How many brothers did the princess have?
    How many copies were sold in total?
    How often are elections held?
    Wie viele Mitarbeiter hat die Firma?
    ¿Cuántos alumnos tiene la escuela?
    这座剧院有多少个座位？
    首都有多少人口？
    这场比赛他得了多少分？
    该议案获得了多少票？
    他在位多少年？
    参加试验的患者有几名？
    每年有几天带薪假？
    客户端默认重试几次？
    她一共有几个兄弟？
    这部电影总共获得了几项提名？
    已知的物种有多少种？
    他被逮捕过几次？
    How many vacation days do new hires get?
    年假有几天
    How many votes are needed to amend the bylaws?
    how many screws do i need for the back panel
    How many sisters does Elizabeth have?
    how many layers does the model have
    退租要提前多少天通知房东？
    How many days' notice do I have to give before moving out?
    how many participants were in the study
    Combien de patients ont participé à l'essai ?
    Wie viele Urlaubstage stehen mir laut Vertrag zu?
    how many lines can the phone system handle
    How often should the filter be replaced?
    这项研究一共招募了多少名受试者
    How many times a day should I take this medication?
    密码输错几次会被锁定
    ¿Cuántos meses dura la garantía?
    How many employees did the company have at year end?
    这份合同一式几份
    合同最多可以续签几次
    how many times can I renew the lease
    试用期几个月
    董事会由几个人组成？
    How many times did the alarm go off?
    How many times was the match postponed?
    How often did the boiler break down?
    How many attempts failed?
    How often did the admin sign in?
    How often was the cache cleared?
    How often did the backup run?
    How many orders were cancelled?
    How many times did it time out?
    How many sessions were opened?
    how many times did the server crash
    How many people were turned away?
    警报响了几次？
    比赛一共推迟了多少次？
    有多少个订单被取消？
    机器重启过几回？
    总共失败了多少次？
    有几个用户被拒绝？
    连接断开了几次？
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
    And who paid for it?
    What did he do next?
    Where was that?
    How long did that take?
    Is that still true?
    Did she agree?
    What about the other plant?
    And in 2021?
    Can you expand on that point?
    Why did they do that?
    What was his name again?
    How come?
    那后来呢？
    这是谁决定的？
    那件事发生在哪里？
    花了多长时间？
    她同意了吗？
    那 2021 年呢？
    另一个呢？
    他为什么这么做？
    能展开说说这一点吗？
    那它有几个？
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
    What's the last thing that the server logged?
    Which job finished last?
    What is the newest commit in the list?
    What does the final paragraph say?
    What was the last message in the chat?
    刚才发生了什么？
    最后一个登录的用户是谁？
    最新的状态是什么？
    最后一段写了什么？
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
    What is the first entry in the log?
    Which request came in first?
    What does the first paragraph say?
    第一条消息是什么？
    最先出现的错误是什么？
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
    Brief me on this.
    I don't have time to read this. What does it say?
    Write a synopsis of the book.
    Give me a recap of the conversation.
    Tell me the whole story in a few sentences.
    What are the most important things in this report?
    Make study notes from this text.
    Explain this whole paper as if I were ten.
    Summarize each chapter.
    summary pls
    key points
    What does this file cover?
    Give an overall picture of what this code does.
    Write a one-page briefing from these documents.
    Distil the transcript into its core messages.
    What is the author arguing overall?
    Draft minutes of this meeting.
    这篇太长了，帮我说说重点。
    给这本书写个内容简介。
    整篇文章在讲什么？
    用一百字讲完这个故事。
    按章节做个小结。
    这份报告最重要的几点是什么？
    帮我整理成会议纪要。
    归纳一下聊天记录。
    通读全文后给个总体评价。
    这篇论文整体上做了什么工作？
    划一下重点
    摘要
    总结要点
    把这些资料浓缩成一页。
    这份代码总体是干什么的？
    Resume el texto en pocas líneas.
    이 문서를 요약해 주세요.
    Кратко перескажи текст.
    condense the full lecture transcript into revision notes
    根据这份录音稿写个简短的会议纪要
    Fass mir bitte den ganzen Bericht in fünf Sätzen zusammen.
    用大白话讲讲这份合同大概说了什么
    太长不看，说重点
    De quoi parle ce livre, dans les grandes lignes ?
    main takeaways
    这个代码库整体上是干嘛的，给个概览
    Can you boil this report down to one page for my manager?
    请归纳本判决书的主要内容
    按章节梳理一下整本书的脉络
    给整本教材做个思维导图大纲
    sumarize the whole novel, spoilers are fine
    この論文の全体像をざっくり教えて
    I need a high-level overview of everything this codebase does
    Outline the author's argument from the first page to the last.
    dont have time to read 300 pages, whats the short version
    tldr pls
    Would you kindly prepare an executive brief of the attached annual report?
    chapter by chapter recap
    这本小说从头到尾讲了个什么故事？
    总接一下这个文档
    明天要给领导汇报，帮我提炼一下整份报告的要点
    一句话概括全文
    Write a 200-word abstract for this manuscript.
    What are the big themes running through this book?
    перескажи кратко всю книгу
    I missed book club reading and we meet in an hour. Walk me through the story from beginning to end.
    群里这几天都聊了些啥，给我捋一捋
    全书 核心观点
    give me the gist of the lease in plain english
    我没空看完，能不能三分钟让我了解这份白皮书
    Explain this paper like I'm twelve
    帮我把这份年报浓缩成一页纸
    write up short minutes covering the entire meeting
    麻烦您为这篇论文写一段三百字左右的摘要，谢谢。
    写个剧情梗概，可以剧透
    Catch me up on this group chat, I was away for two weeks
    what's this thing about overall
    这篇长文的中心思想是什么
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
    Are these two drafts consistent with each other?
    Where do the two reports disagree?
    Diff the two files.
    What was added or removed in the revised contract?
    Which of the two essays is better written?
    Compare the three offers and recommend one.
    What does the second document have that the first lacks?
    How has the policy changed from the previous edition?
    两份文档有没有互相矛盾的地方？
    修订版比原版多了哪些内容？
    这两篇论文哪篇更好？
    把两个版本对照一下。
    这几份方案的差别在哪里？
    两份材料的共同点是什么？
    对比一下
    Vergleiche die beiden Dokumente.
    Compara los dos contratos.
    二つの文書の違いを教えてください。
    Compare these two papers and tell me where they agree and disagree.
    compair both resumes side by side
    新旧版本 差异
    征求意见稿和正式稿做个对照表
    升级前后这两份日志有何区别
    What changed between the old lease and the new one?
    A方案和B方案两份文档，综合来看哪个更好？
    diff v3 v4
    check yesterdays log against todays and show what's different
    두 문서의 차이점을 비교해 주세요
    how much do these two essays overlap
    今年的年报跟去年那份比有啥变化
    这两份合同有哪些不一样的地方？
    我上传了两份保单，帮我全面比一比
    Contrast the two novels in plot, tone and style.
    两版代码改了啥
    are these two files saying the same thing or not
    first edition vs second edition, whats new and whats gone
    The vendor sent back our contract without tracked changes. Did they alter anything?
    Go through the original and refactored source files and tell me what was modified.
    请对比两篇论文的异同，并用表格呈现。
    similarities between the two transcripts
    这两篇作文雷同的地方多吗
    Please prepare a redline of the signed agreement against our draft.
    Worin unterscheiden sich die beiden Verträge?
    对笔一下这两份标书
    两份员工手册有没有互相矛盾的地方
    I've uploaded two insurance policies. Could you make a table of their differences?
    第一份里有而第二份里没有的内容是什么
    旧版と新版のマニュアルで変わったところは？
    Do the two handbooks contradict each other anywhere?
    对方把协议改完发回来了，没开修订，帮我看看动了哪儿
    How does this year's annual report differ from last year's?
    两个文件内容是不是一样的
    anything in doc A thats missing from doc B?
    两个译本整体风格差在哪
    Which of the two proposals is stronger overall, and why?
    麻烦把签署版和草稿逐条核对一遍，看有没有出入
    compara los dos informes y dime qué cambió
    修订稿相对于原稿增删了什么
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
    Get every URL out of this file.
    I need all the phone numbers in here.
    Write out every question that the interviewer asks.
    Which places are mentioned throughout the book? I want all of them.
    Compile a glossary of every defined term.
    Build a timeline of all the events in the text.
    Find all occurrences of the client's name.
    What are all the functions defined in this code?
    Make an inventory of every figure and table.
    all IP addresses in the log
    Note down each amount of money that appears.
    Who are all the people that speak in the transcript?
    把里面的网址全部找出来。
    我要文中所有的金额。
    书里出现过哪些人物？一个都别漏。
    把每一条批注都摘出来。
    整理出全文的时间线。
    代码里定义的函数全部列一下。
    日志里出现过的所有 IP
    给我一份文中所有术语的清单。
    抽取每个人的姓名和职务。
    文档中所有提到预算的地方都标出来。
    Liste alle Namen im Text auf.
    Extrais toutes les dates du document.
    文中の人名をすべて挙げてください。
    Перечисли все упомянутые города.
    im making a shopping list, grab every ingredient used in this cookbook
    群里发过的链接都给我找出来
    what are all the obligations placed on the tenant, across the whole agreement
    访谈中主持人问过的每个问题
    报告里提到过的公司名称，给我一份完整名单
    罗列源码中定义的全部函数
    Build a timeline containing every dated event in the biography.
    合同里所有的时间节点，一个都别漏
    give me each distinct error message in the log
    saca todas las fechas que aparecen en el contrato
    提取全部手机号
    日志 所有报错 清单
    extract evry dollar amount into a table
    make an index of every place name in the book
    把这本游记里的地名都抽出来
    列初全文引用的所有法条
    把每一处提到金额的地方摘出来
    这本小说里都用了哪些成语？要全的
    代码里的TODO挨个列一下
    Find all the places where the author quotes the Bible.
    every link ppl shared in this chat
    把传记里带年份的事件一条不落地排成年表
    Which companies get mentioned in the report? Don't miss any.
    乙方的义务散落在各个条款里，帮我全部汇总成表
    I need a complete inventory of the TODO comments in this code.
    Pull out each email address mentioned anywhere in the thread
    Show me each question the interviewer asked
    List every character who appears in the novel.
    all function names + signatures
    Liste toutes les personnes citées dans le document.
    Please enumerate the court cases cited anywhere in this brief.
    Go through the transcripts and collect all action items with their owners.
    请整理文中出现的所有专业术语，做成词汇表。
    麻烦把整份记录中的待办事项和负责人逐一整理出来
    Could you compile a glossary of all the acronyms used throughout the manual?
    我想做摘抄，找出书中每一句描写月亮的句子
    all deadlines in this contract
    Выпиши все ссылки из этой переписки
    把书里出现过的人物全部列出来
    본문에 나오는 약어를 빠짐없이 뽑아줘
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
    Count the word "overtime".
    Count "nearly" in the text.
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
    How many times does the author use the word "freedom"?
    How many entries in the log are from sshd?
    How many lines are there altogether?
    What's the line count?
    Total number of errors in this log?
    How many times did the service restart, going by the log?
    How many rows have an empty price?
    How many TODO comments are in the code?
    How many messages did Anna send in this chat?
    Give me the number of timeouts in the file.
    count 404s
    How frequently is the term "risk" used in the report?
    Count how often she says sorry.
    全文用了多少次“发展”这个词？
    这份日志总共多少行？
    日志里服务重启了几次？
    聊天记录里小王发了多少条消息？
    代码里有多少处 FIXME？
    帮我数一下超时的次数。
    统计 404 的个数
    “风险”一词的出现频率是多少？
    表里有多少条记录的状态是失败？
    算一下文中一共有多少个问号。
    Combien de fois le mot « amour » apparaît-il ?
    ¿Cuántas líneas contienen ERROR?
    エラーは何回出てきますか？
    この小説に「先生」という言葉は何回出てきますか
    作者用了多少个感叹号
    “创新” 词频
    这篇稿子一共多少字
    老王在群里总共发了几条消息
    Wie oft kommt das Wort „Haftung“ im Text vor?
    Count the print statements in the code.
    How often does the author use "suddenly"? I think it's a lot and want the exact figure.
    frequency of the term "AI" across the report
    how many lines is this file
    代码里一共写了几处console.log
    number of occurences of "shall" in the contract
    What's the total word count of this manuscript?
    how many unique IP addresses show up in the log
    Combien de lignes contiennent WARN dans ce journal ?
    统计ERROR行数
    is "love" or "death" used more in the text? give counts
    how many messages did Priya send in this chat
    统记一下每个人的发言次数
    How many rows contain the word refunded?
    404s in this access log, how many
    包含“已退款”的行有多少
    全文提到华为几回
    我感觉自己老说“然后”，帮我看看逐字稿里到底说了几遍
    Could you tally how often each speaker talks in the transcript?
    状态码500的请求 计数
    “宝玉”在全书里出现了多少次？
    how mnay question marks are in here
    报告里“风险”和“机遇”哪个出现得多，各几次
    ¿Cuántas veces aparece el nombre de Sancho en el libro?
    How many times does the word "whale" appear?
    请帮我数一下合同中“违约”一词出现的次数。
    访问日志中有多少个不同的IP
    日志里超时记录有多少条，数一下
    tally failed login entries per user
    这个文件有几行
    total number of blank lines?
    麻烦算算聊天记录里有多少个“哈哈”
    Please tell me the number of times Mr. Darcy is mentioned by name.
    count ERROR lines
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
    I need this in Japanese.
    Turn the whole thing into English.
    Rewrite all of it for children.
    Polish the entire draft.
    Fix the typos everywhere in the file.
    Change the whole story to the past tense.
    Reformat this document as HTML.
    Make the whole text sound more formal.
    Redact every name in the document and give it back.
    Copy-edit this chapter from beginning to end.
    translate to chinese
    帮我翻成英文
    我需要这份文件的中文版。
    把整篇改成繁体字。
    把这篇文言文译成白话文。
    全文改写成正式的公文语气。
    把整个文档转成 Markdown。
    从头到尾改一遍语病。
    把全文改成第三人称。
    请重写这篇文章，让它更通顺。
    Übersetze den Text ins Englische.
    Traduis tout en français.
    全文を英語に翻訳してください。
    Переведи документ на русский.
    全篇换个说法，意思保持不变
    请将这本古籍完整地译成白话文，谢谢。
    Corrige toutes les fautes d'orthographe de mon mémoire.
    make the whole report sound more formal
    给全文加上标点并分段
    port all of this code from Python to Go
    把这部小说改成第一人称
    Fix the grammar and spelling throughout my thesis.
    Reformat this play as a screenplay, without cutting anything.
    convert to markdown
    客户是日本人，需要这份合同的完整日文版
    clean up the transcript, take out the ums and add punctuation
    繁体转简体
    翻议成中文
    tranlsate to english
    整篇转成markdown格式
    Could you rewrite the entire agreement in plain language, keeping every clause?
    把整份说明书翻译成英文
    Change the novel from first person to third person.
    Put the entire story in the present tense
    整份报告按公文语气重写一下
    把这些代码全部改写成Java
    帮我把论文从头到尾润色一遍
    Switch the document to British spelling.
    proofread pls
    聊天记录脱敏，人名全换成化名
    错别字和病句都帮我改掉
    Translate this whole manual into Spanish.
    Anonymize the chat by replacing every name with a pseudonym.
    turn this log into CSV, one row per entry
    做成逐段中英对照
    copyedit my manuscript and return the corrected text
    My English isn't great. Please polish the paper from start to finish so it reads naturally.
    I need a full German version of this contract
    全文校对
    Traduce el documento completo al inglés, por favor.
    这份录音稿口水话太多，帮我通篇改成书面语，内容别删
    전체 글을 존댓말로 바꿔줘
    Переведи весь договор на немецкий
    日志逐行转成JSON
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
    Perfect, thanks a lot.
    Hi there
    That's all for now.
    Nice work!
    Shorter, please.
    Say that in Chinese.
    Turn your answer into a list.
    Could you format that as a table?
    Write that more formally.
    Explain that again in plain words.
    Answer in no more than fifty words.
    Only use the information given above.
    Think step by step.
    Helpful answer:
    Question:
    Please read the following text carefully.
    多谢，辛苦了
    收到
    早上好
    上面的回答用英文再说一遍。
    把你刚才说的列成表。
    回答不要超过五十个字。
    只根据上面的内容作答。
    以下是文档内容：
    请仔细阅读下面的文章。
    Danke schön!
    Merci beaucoup.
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
    Termination and Renewal
    3.2 Payment terms
    Installation
    Table of contents
    Figure 4: Revenue by quarter
    Kind regards, the support team
    Either party may end this agreement with thirty days' notice.
    The theatre has 800 seats, and was rebuilt after the fire.
    To list the files in an archive, run the tool with the -t option.
    The default timeout is 30 seconds.
    We compare our method with three baselines in Section 5.
    The book was translated into twelve languages.
    The committee usually deals with transport and housing.
    Total revenue rose to $4.2 billion in 2022.
    Mar  3 08:12:44 host sshd[811]: Failed password for root
    def count_lines(path): return sum(1 for _ in open(path))
    Remove the four screws and lift off the cover.
    He said nothing more, and they rode on until dusk.
    All errors are written to the log file.
    The list of members is given in the appendix.
    付款方式
    第二节 安装与配置
    目录
    任何一方均可提前三十日书面通知解除本合同。
    这座剧院共有八百个座位。
    默认超时时间为三十秒。
    本文第五节将该方法与三种基线作了比较。
    这本书已被译成十二种语言。
    去年公司总收入为四十二亿元。
    拧下四颗螺丝，取下盖板。
    他没再说话，两人一直走到天黑。
    所有错误都会写入日志文件。
    Die Brücke wurde 1932 eröffnet.
    Le contrat prend effet le premier mars.
    The city was founded by traders in the twelfth century and became a free port in 1719.
    Most of the energy is lost as heat, which limits the efficiency of the engine.
    The defence allowed only 280 points, the fewest in the league that season.
    He studied law in Vienna, but left without a degree.
    These cells release antibodies that bind to the virus.
    The council has 129 members, who are elected every four years.
    Critics argued that the reform did little for the poor.
    The network was sold to a rival broadcaster in 1985.
    A prime number has no divisors other than one and itself.
    About a third of the forest has been cleared for pasture.
    The army crossed the mountains in winter and took the capital by surprise.
    Teachers in private schools are usually paid less.
    The term was first used by a Swedish chemist.
    Its collection includes furniture, glass and textiles from three continents.
    The species lives in shallow coastal waters and feeds on plankton.
    This was the first time that a woman had held the office.
    The court ruled that the law did not apply to foreign companies.
    Prices quadrupled within six months of the embargo.
    The theory was later confirmed by experiment.
    As a result, many families moved to the suburbs.
    The region has hot, dry summers and mild winters.
    The series ran for nine seasons and won four awards.
    There are two main types of pump, which differ in how they are sealed.
    The disease spread along the trade routes and killed millions.
    The old woman wept bitterly when she saw the empty cage.
    At last the prince came to a great gate of red lacquer.
    The monkey laughed, and threw the hardest fruit at the crab.
    So they lived happily together for many years.
    Then the fisherman opened the box, although he had promised not to.
    I have never seen such a beautiful garden, said the stranger.
    Her father was very pleased, and gave her a mirror.
    Next morning he rose early and set out for the hills.
    Nobody in the village knew where he had come from.
    Mia: That sounds amazing, I'd love to see the photos.
    We finally signed up for the pottery class last week.
    Employees accrue two days of leave for each month of service.
    The supplier is not liable for delays that are beyond its control.
    Refunds are made to the original method of payment within ten days.
    The function returns null if the key is not found.
    Requests that exceed the limit are rejected with status 429.
    Each worker keeps its own copy of the configuration.
    The sample consisted of 412 adults between 18 and 65.
    Accuracy improved by four points over the previous model.
    Operating costs fell slightly, mainly because of lower fuel prices.
    The next meeting will take place on 14 June.
    Connection to 10.0.0.5 closed by remote host
    Backup completed in 42 seconds
    这座城市由商人建于十二世纪，后来成为自由港。
    大部分能量以热的形式散失，因此效率不高。
    该队整个赛季只丢了二百八十分，为联盟最少。
    他曾在维也纳学习法律，但没有取得学位。
    这些细胞会释放能与病毒结合的抗体。
    议会共有一百二十九名议员，每四年改选一次。
    批评者认为这项改革对穷人帮助不大。
    该电视网于1985年被竞争对手收购。
    质数除了一和它本身之外没有别的因数。
    约三分之一的森林已被开垦为牧场。
    军队在冬季翻越群山，出其不意地攻下了都城。
    私立学校教师的收入通常较低。
    这个术语最早由一位瑞典化学家提出。
    馆藏包括来自三大洲的家具、玻璃器皿和纺织品。
    该物种生活在近岸浅水区，以浮游生物为食。
    这是首次由女性担任这一职务。
    法院裁定该法不适用于外国公司。
    禁运开始后半年内，油价涨了三倍。
    这一理论后来得到了实验的证实。
    因此，许多家庭搬到了郊区。
    当地夏季炎热干燥，冬季温和。
    这部剧共播出九季，获得四个奖项。
    水泵主要分为两类，区别在于密封方式。
    疫病沿商路传播，造成数百万人死亡。
    老太太看见空笼子，伤心地哭了起来。
    第二天一早，他就动身进山了。
    村里没有人知道他从哪里来。
    小李：我们上周终于报了陶艺班。
    员工每工作满一个月可获得两天年假。
    因不可抗力造成的延误，供方不承担责任。
    退款将在十日内原路退回。
    找不到该键时，函数返回空值。
    超出限额的请求会被拒绝。
    样本包括412名成年人。
    准确率比上一代模型提高了四个百分点。
    营业成本略有下降，主要原因是燃料降价。
    下次会议定于六月十四日举行。
    La empresa tiene su sede en Valencia.
    この橋は1932年に開通した。
    Компания была основана в 1998 году.
  )");
  return examples;
}

}  // namespace longreach
