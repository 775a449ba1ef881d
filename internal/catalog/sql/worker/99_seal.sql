-- It comes last, when every object exists.
SELECT sherd.seal();
