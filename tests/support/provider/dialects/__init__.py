from tests.support.provider.dialects.bedrock import Converse, Invoke
from tests.support.provider.dialects.chat import Chat, Embeddings
from tests.support.provider.dialects.gemini import Gemini, GeminiEmbeddings
from tests.support.provider.dialects.messages import Messages
from tests.support.provider.dialects.responses import Responses

RESPONSES = Responses()
DIALECTS = Chat(), Embeddings(), RESPONSES, Messages(), Gemini(), GeminiEmbeddings(), Converse(), Invoke()
